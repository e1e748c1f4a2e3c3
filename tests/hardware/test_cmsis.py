"""The exported tables, compiled, and run through Arm's own filters."""

import ctypes
import re

import cmsisdsp
import numpy as np
import pytest

import dpanc
from dpanc.device.presets import ring as ring_of
from dpanc.dsp.spectra import in_band
from dpanc.hardware.export import export
from dpanc.hardware.export.fixed_point import FixedBank
from dpanc.simulation import Scene

from .c_rig import compile_c

TYPES = {"f32": ctypes.c_float, "q31": ctypes.c_int32, "q15": ctypes.c_int16}
FULL_SCALE = {"f32": 1, "q31": 2**31, "q15": 2**15}


class Tables:
    """Firmware as the header describes it."""

    def __init__(self, bank, folder):
        self.export = export(bank, "cmsis", folder, name="t")
        flags = ["-shared", "-fPIC", "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]
        self.library = ctypes.CDLL(compile_c(folder.glob("*.c"), folder / "tables.so", *flags))
        header = (folder / "dpanc_t_cmsis.h").read_text()
        self.sizes = {name: int(size) for name, size in re.findall(r"#define DPANC_T_(\w+) (\d+)", header)}

    def array(self, name, kind, *shape):
        size = np.prod([self.sizes[axis] for axis in shape])
        values = np.array((TYPES[kind] * size).in_dll(self.library, f"dpanc_t_{name}"))
        return values.reshape([self.sizes[axis] for axis in shape])

    def run(self, kind, sound):
        """The drive in the format's own numbers, for (K, N) floats."""
        length, top = self.sizes["FIR_TAPS"], FULL_SCALE[kind]
        numbers = (sound if kind == "f32" else np.clip(np.rint(sound * top), -top, top - 1)).astype(TYPES[kind])
        filtered = []
        for row, samples in zip(self.array(kind, kind, "CHANNELS", "FIR_ROW"), numbers, strict=True):
            instance = getattr(cmsisdsp, f"arm_fir_instance_{kind}")()
            state = np.zeros(length + len(samples), TYPES[kind])
            assert not getattr(cmsisdsp, f"arm_fir_init_{kind}")(instance, length, row[:length], state)
            assert not row[length:].any()
            filtered.append(getattr(cmsisdsp, f"arm_fir_{kind}")(instance, samples))
        mix = getattr(self.library, f"dpanc_t_mix_{kind}")
        mix.restype, mix.argtypes = TYPES[kind], [ctypes.c_void_p]
        columns = np.array(np.transpose(filtered), TYPES[kind], order="C")
        return np.array([mix(columns.ctypes.data + n * columns.strides[0]) for n in range(len(columns))])


@pytest.fixture(scope="module", params=[1, 33])
def awkward(request, tmp_path_factory):
    """An odd count of taps, some far above 1, beside a faint channel and an empty one."""
    taps = np.random.default_rng(3).normal(size=(4, request.param)) * np.array([[2], [0.3], [1e-4], [0]])
    taps[0, 0] = -3.7
    return taps, Tables(dpanc.FilterBank(taps, ring_of(4)), tmp_path_factory.mktemp("cmsis"))


def convolved(taps, sound):
    return sum(np.convolve(x, w)[: sound.shape[1]] for x, w in zip(sound, taps, strict=True))


@pytest.mark.parametrize("kind", TYPES)
def test_full_scale_input_never_overflows(awkward, kind):
    taps, tables = awkward
    worst = np.sign(taps[:, ::-1])  # lines every tap up
    noise = np.random.default_rng(4).uniform(-1, 1, (4, 300))
    sound = np.hstack([noise, worst, -worst, noise / 100])
    exact, drive = convolved(taps, sound), tables.run(kind, sound) / FULL_SCALE[kind]
    step = np.abs(taps).sum() * (taps.shape[1] + 2) / 2 / FULL_SCALE[kind]
    assert np.abs(exact).max() > 3 and tables.sizes["FIR_TAPS"] == max(taps.shape[1] + 1, 4)
    np.testing.assert_allclose(drive, *((exact, 0, 2e-5) if kind == "f32" else (exact.clip(-1, 1), 0, step)))


@pytest.mark.parametrize("kind", TYPES)
def test_the_vectors_are_what_cmsis_gives(awkward, kind):
    _, tables = awkward
    drive = tables.run(kind, tables.array("input", "q15", "CHANNELS", "CHECK_SAMPLES") / 2**15)
    expected = tables.array(f"expected_{kind}", kind, "CHECK_SAMPLES")
    np.testing.assert_allclose(drive, expected, 0, 1e-5)
    assert len(np.unique(expected)) > 300


@pytest.mark.parametrize("bits", [15, 31])
def test_each_channel_fills_its_range_and_no_more(bits):
    rng = np.random.default_rng(5)
    for _ in range(200):
        taps = rng.normal(size=(3, rng.integers(1, 300))) * rng.uniform(0.1, 1, (3, 1)) * 10 ** rng.uniform(-4, 1.5)
        sums = np.abs(FixedBank.of(taps, bits).taps).sum(axis=1) / 2**bits
        assert (sums < 1).all() and (sums > 0.98).all()
    for taps in (np.zeros((1, 4)), np.full((1, 4), 1e-30), np.ones((1, 1)), np.ones((1, 65_536)) / 2**16):
        assert np.abs(FixedBank.of(taps, bits).taps).sum() < 2**bits


def q15_losses(ring, scene, seed, folder):
    """dB of in-band NR that Q15 costs with the input peaking at −0.1 and at −40 dBFS: measured, and predicted."""
    seen, heard = scene.realizations(seed)
    bank = dpanc.design(seen.references, 8000, ring, keep=scene.desired[0].azimuth)
    tables, measured = Tables(bank, folder), []
    for peak in (0.99, 0.01):
        scale = peak / np.abs(heard.references).max()
        # All that the integers change counts as noise, saturation included.
        drive = tables.run("q15", scale * heard.references.astype(float)) / 2**15 / scale
        drives = [drive - convolved(bank.taps, heard.desired[:-1]), convolved(bank.taps, heard.noise[:-1])]
        ears = [(heard.noise[-1] + np.convolve(y, ring.secondary_path)[: len(y)])[300:] for y in drives]
        spectra = np.fft.rfft(ears * np.hanning(len(ears[0])))
        rounded, exact = np.sum(np.abs(spectra[:, in_band(np.fft.rfftfreq(len(ears[0]), 1 / 8000), ring.band)]) ** 2, 1)
        measured.append(10 * np.log10(rounded / exact))
    return measured, [cost.nr_lost for cost in tables.export.costs if cost.numbers == "Q15"]


def test_q15_costs_little_on_the_papers_scenes(ring, tmp_path):
    rng, losses = np.random.default_rng(6), []
    for seed, noise in enumerate(["gaussian", "engine", "fan", "drill", "pink", "wind"] * 3):
        kept = rng.uniform(0, 360)
        scene = Scene(ring, desired=f"gaussian@{kept}", noise=f"{noise}@{kept + rng.uniform(15, 345)}", snr=-10)
        losses.append(q15_losses(ring, scene, seed, tmp_path / str(seed)))
    (loud, quiet), (predicted_loud, predicted_quiet) = np.mean(losses, axis=0)
    print(np.round(losses, 2).tolist())
    print(f"Q15 costs {loud:.2f} dB of NR near full scale, and {quiet:.2f} dB at −40 dBFS")
    print(f"predicted: {predicted_loud:.2f} and {predicted_quiet:.2f} dB")
    assert loud < 0.5 and predicted_loud < 0.5
    assert 0.5 < predicted_quiet / quiet < 2
