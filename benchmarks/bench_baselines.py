"""The baselines beside their formulas in dense linear algebra, and FxLMS beside adafilt's block LMS."""

from functools import partial

import numpy as np
from adafilt import MultiChannelBlockLMS
from scipy import linalg, signal
from scipy.sparse.linalg import eigsh

import dpanc
from dpanc.device.presets import ring
from dpanc.directions import as_sectors
from dpanc.experiments.frontier import R_F
from dpanc.formats.audio import write_audio
from dpanc.methods.mixture import MixtureFit, relative_responses
from dpanc.methods.mixture_sums import MixtureSums
from dpanc.simulation import Scene

DENSE = "dense Cholesky"


def observe(device, seconds=0.5):
    sound = Scene(device, "speech@0", "engine@110", duration=seconds).render()
    return dpanc.Observation(sound.references, sound.error, device, as_sectors(0), 0.1, np.ones(device.channels, bool))


def design(seen, method):
    return dpanc.design(seen.references, seen.device.sample_rate, seen.device, keep=0, method=method, error=seen.error)


def sweep(seen):
    fit = MixtureFit(MixtureSums.of(np.vstack([seen.references, seen.error]), seen.device, 256), seen.keep, 1e4)
    return [dpanc.Ssanc(r_f=r_f).bank(fit) for r_f in R_F]


def dense_wiener(seen, taps):
    filtered = signal.lfilter(seen.device.secondary_path, 1, seen.references)
    rows = np.hstack([linalg.toeplitz(row[taps - 1 :], row[taps - 1 :: -1]) for row in filtered])
    covariance = rows.T @ rows
    covariance[np.diag_indices_from(covariance)] += eigsh(covariance, 1, tol=1e-7)[0][0] / 1e4
    factor = linalg.cho_factor(covariance, overwrite_a=True, check_finite=False)
    return factor, -linalg.cho_solve(factor, rows.T @ seen.error[taps - 1 :], check_finite=False)


def dense_constraint(seen, taps):
    factor, wiener = dense_wiener(seen, taps)
    path = np.trim_zeros(seen.device.secondary_path, "b")
    constraint = np.hstack(
        [
            linalg.convolution_matrix(np.convolve(path, h), taps)
            for h in relative_responses(seen.device, 0, seen.working)[:-1]
        ]
    )
    spread = linalg.cho_solve(factor, constraint.T, check_finite=False)
    return wiener, constraint, spread


def dense_ssanc(seen, ratios=(1e4,)):
    wiener, constraint, spread = dense_constraint(seen, seen.device.filter_length)
    values, vectors = np.linalg.eigh(constraint @ spread)
    violation = constraint @ wiener @ vectors
    return [wiener - spread @ (vectors @ (violation / (values + values[-1] / r_f))) for r_f in ratios]


def dense_hear_through(seen):
    _, constraint, spread = dense_constraint(seen, seen.device.filter_length * 3 // 2)
    identity = np.eye(len(constraint))
    return dense_wiener(seen, seen.device.filter_length), spread @ np.linalg.solve(
        constraint @ spread + identity, identity[70]
    )


def fxlms_in_blocks(seen):
    estimator = dpanc.Fxlms().estimator(seen.device)
    for start in range(0, len(seen.error), 64):
        estimator.feed(seen.references[:, start : start + 64], seen.error[start : start + 64])


def adafilt_in_blocks(seen):
    """It is spared the secondary path: the references serve as the filtered ones."""
    lms = MultiChannelBlockLMS(
        Nin=seen.device.channels, length=seen.device.filter_length, blocklength=64, stepsize=0.01
    )
    for start in range(0, len(seen.error), 64):
        block = seen.references[:, start : start + 64].T
        lms.adapt(block[:, None, None], seen.error[start : start + 64, None] - lms.filt(block))


def run(bench):
    usual, small = observe(ring()), observe(ring(2).with_filter_length(64))
    sizes = {"2 × 64 taps, 0.5 s": small, "6 × 256 taps, 0.5 s": usual}
    if bench.large:
        sizes |= {"16 × 256 taps, 1 s": observe(ring(16), 1), "6 × 768 taps at 24 kHz, 0.5 s": observe(ring(6, 24_000))}
    for size, seen in sizes.items():
        bench.call(
            "Wiener",
            size,
            partial(design, seen, "wiener"),
            DENSE,
            partial(dense_wiener, seen, seen.device.filter_length),
        )
        bench.call("SSANC", size, partial(design, seen, "ssanc"), DENSE, partial(dense_ssanc, seen))
    size = "6 × 256 taps, 0.5 s"
    bench.call("SSANC, 13 values of r_f", size, partial(sweep, usual), DENSE, partial(dense_ssanc, usual, R_F))
    bench.call("Hear-through", size, partial(design, usual, "hear-through"), DENSE, partial(dense_hear_through, usual))
    seen, peer = observe(ring(), 2), "adafilt.MultiChannelBlockLMS"
    bench.call(
        "FxLMS",
        "6 × 256 taps, 2 s in blocks of 64",
        partial(fxlms_in_blocks, seen),
        peer,
        partial(adafilt_in_blocks, seen),
    )

    seconds = 600 if bench.large else 20
    write_audio(bench.folder / "mixture.wav", np.tile(np.vstack([seen.references, seen.error]), seconds // 2), 8000)
    for method in ("ssanc", "fxlms"):
        options = ["--device", "ring6", "--keep", 0, "--error-channel", 6, "--method", method, "-o", "bank.npz"]
        bench.command(
            f"design --method {method}",
            f"ring6, {seconds} s",
            ["design", "mixture.wav", *options],
            "real time",
            seconds,
        )
