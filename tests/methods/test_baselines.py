import tracemalloc

import numpy as np
import pytest
from scipy import linalg, signal

import dpanc
from dpanc.directions import as_sectors
from dpanc.methods.mixture import MixtureFit, relative_responses
from dpanc.methods.mixture_sums import MixtureSums
from dpanc.metrics import at_ear

BASELINES = ["wiener", "ssanc", "hear-through", "fxlms"]
KEEP, NOISE = 20.0, 130.0


def plane_wave(device, azimuth, seed, length=4000):
    frequencies = np.fft.rfftfreq(length, 1 / device.sample_rate)
    spectrum = np.fft.rfft(np.random.default_rng(seed).standard_normal(length)) * (abs(frequencies - 1260) <= 1240)
    return np.fft.irfft(spectrum * device.responses(azimuth, frequencies)[0])


def components(device, seed):
    hiss = 0.02 * np.random.default_rng(seed + 2).standard_normal((device.channels + 1, 4000))
    return plane_wave(device, NOISE, seed) + hiss, 0.3 * plane_wave(device, KEEP, seed + 1)


def designed(device, method, sound=None, keep=KEEP):
    sound = sum(components(device, 0)) if sound is None else sound
    return dpanc.design(sound[:-1], device.sample_rate, device, keep=keep, method=method, error=sound[-1])


@pytest.fixture(scope="module")
def short(ring):
    return ring.with_filter_length(48)


@pytest.fixture(scope="module")
def dense(short):
    """Φ, φ and C, formed entry by entry."""
    sound, path = sum(components(short, 0)), short.secondary_path[:4]
    filtered = signal.lfilter(path, 1, sound[:-1])[:, 3:]
    rows = np.hstack([linalg.toeplitz(row[47:], row[47::-1]) for row in filtered])
    covariance = rows.T @ rows / len(rows)
    loaded = covariance + linalg.eigvalsh(covariance)[-1] / 1e4 * np.eye(len(covariance))
    relative = relative_responses(short, KEEP, np.ones(6, bool))[:-1]
    constraint = np.hstack([linalg.convolution_matrix(np.convolve(path, row), 48) for row in relative])
    return loaded, rows.T @ sound[-1, 50:] / len(rows), constraint


def test_wiener_is_the_dense_formula(short, dense):
    loaded, cross, _ = dense
    np.testing.assert_allclose(designed(short, "wiener").taps.ravel(), -linalg.solve(loaded, cross), atol=1e-5)


@pytest.mark.parametrize("r_f", [2, 1e3, 5e4])
def test_ssanc_is_the_dense_penalised_form(short, dense, r_f):
    loaded, cross, constraint = dense
    rho = linalg.eigvalsh(constraint @ linalg.solve(loaded, constraint.T))[-1] / r_f
    expected = -linalg.solve(loaded + constraint.T @ constraint / rho, cross)
    np.testing.assert_allclose(designed(short, dpanc.Ssanc(r_f=r_f)).taps.ravel(), expected, atol=1e-5)


@pytest.mark.parametrize("block", [999, 16_400, 40_000])
def test_a_long_recording_in_blocks_gives_the_dense_solution(block):
    path = 0.5 ** np.arange(30)  # its first rows are used once 60 dB of it have passed, after 9 samples
    device = dpanc.Device.from_geometry([[0.1, 0], [0, 0.1]], secondary_path=path, sample_rate=8000, filter_length=8)
    sound = np.random.default_rng(0).standard_normal((3, 40_000)).cumsum(axis=0)
    rows = np.hstack([linalg.toeplitz(row[7:], row[7::-1]) for row in signal.lfilter(path, 1, sound[:-1])[:, 9:]])
    loaded = rows.T @ rows + linalg.eigvalsh(rows.T @ rows)[-1] / 1e4 * np.eye(16)
    blocks = np.split(sound, range(block, 40_000, block), axis=1)
    bank = dpanc.design([one[:-1] for one in blocks], 8000, device, keep=0, method="wiener", error=sound[-1])
    np.testing.assert_allclose(bank.taps.ravel(), -linalg.solve(loaded, rows.T @ sound[-1, 16:]), atol=1e-9)


@pytest.mark.parametrize("method", BASELINES)
def test_memory_does_not_grow_with_the_recording(short, method):
    sound = sum(components(short, 0))
    designed(short, method, sound)
    tracemalloc.start()
    dpanc.design(iter([sound[:-1]] * 120), 8000, short, keep=0, method=method, error=iter([sound[-1]] * 120))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60 * sound.nbytes


def test_relative_responses_are_the_delays_behind_the_nearest_microphone(ring):
    relative = relative_responses(ring, KEEP, np.ones(6, bool))
    behind = (np.cos(np.deg2rad(KEEP)) - np.append(np.cos(np.deg2rad(KEEP - 60 * np.arange(6))), 0)) * 0.2 / 343
    hertz = np.linspace(20, 2500, 50)
    for row, seconds in zip(relative, behind, strict=True):
        expected = np.exp(-2j * np.pi * hertz * (seconds + len(row) // 2 / 8000))
        assert abs(signal.freqz(row, worN=hertz, fs=8000)[1] - expected).max() < 10 ** (-60 / 20)


def test_a_sweep_decomposes_once_and_trades_reduction_for_preservation(ring, monkeypatch):
    calls, eigh = [], np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: calls.append(1) or eigh(matrix))
    fit = MixtureFit(MixtureSums.of(sum(components(ring, 0)), ring, 256), as_sectors(KEEP), 1e4)
    banks = [dpanc.Ssanc(r_f=r_f).bank(fit) for r_f in (1e2, 1e3, 1e4)]
    loose, middle, tight = (dpanc.score(bank.taps, ring, *components(ring, 10)) for bank in banks)
    assert len(calls) == 1
    assert loose.nr > middle.nr > tight.nr > 14
    assert loose.distortion > middle.distortion > tight.distortion
    assert tight.distortion < -16


@pytest.mark.parametrize("delay", [0.004, 0.006])
def test_hear_through_plays_the_desired_sound_late(ring, delay):
    bank = designed(ring, dpanc.HearThrough(delay=delay))
    noise, desired = components(ring, 10)
    lag = round(delay * 8000)
    assert bank.taps.shape == (6, 384)
    assert np.corrcoef(at_ear(bank.taps, ring, desired)[500:], desired[-1, 500 - lag : -lag])[0, 1] > 0.95
    assert dpanc.score(bank.taps, ring, noise, desired).nr > 12


@pytest.mark.parametrize("block", [4000, 64, 7])
def test_fxlms_is_the_recursion_written_out(short, block):
    sound = sum(components(short, 0))
    filtered = signal.lfilter(short.secondary_path, 1, sound[:-1])
    taps, mean_power = np.zeros((6, 48)), 0
    for n in range(47, 4000):
        window = filtered[:, n - 47 : n + 1][:, ::-1]
        power = np.sum(window**2)
        mean_power += (power - mean_power) / 4000
        taps = 0.9999 * taps - 0.4 * (sound[-1, n] + np.sum(taps * window)) * window / (power + 0.1 * mean_power)
    estimator = dpanc.Fxlms(step=0.4, leak=1e-4).estimator(short)
    for start in range(0, 4000, block):
        estimator.feed(sound[:-1, start : start + block], sound[-1, start : start + block])
    np.testing.assert_allclose(estimator.bank((), 0, np.ones(6, bool)).taps, taps, atol=1e-4)


@pytest.mark.parametrize("method", BASELINES)
class TestEveryBaseline:
    def test_needs_the_error_microphone(self, short, method):
        with pytest.raises(dpanc.DpancError, match="needs the error microphone"):
            dpanc.design(np.ones((6, 4000)), 8000, short, keep=0, method=method)

    def test_silence_gives_a_zero_bank(self, short, method):
        assert not designed(short, method, np.zeros((7, 4000))).taps.any()

    def test_level_does_not_matter(self, short, method):
        faint = designed(short, method, 1e-6 * sum(components(short, 0)))
        np.testing.assert_allclose(faint.taps, designed(short, method).taps, atol=1e-4)

    def test_a_dead_channel_gets_no_taps(self, short, method):
        sound = sum(components(short, 0))
        sound[0] = 0
        bank = designed(short, method, sound)
        assert not bank.taps[0].any()
        assert dpanc.score(bank.taps, short, *components(short, 10)).nr > 8


def test_ssanc_on_measured_paths_matches_free_field(short):
    azimuths, frequencies = np.array([KEEP, NOISE]), np.fft.rfftfreq(128, 1 / 8000)
    paths = 0.3 * np.roll(np.fft.irfft(short.responses(azimuths, frequencies)), 50, axis=-1)
    measured = dpanc.Device.from_responses(
        azimuths, references=paths[:, :-1], error=paths[:, -1], secondary_path=short.secondary_path, sample_rate=8000
    ).with_filter_length(48)
    sound = sum(components(short, 0))
    scores = [
        dpanc.score(designed(one, "ssanc", sound).taps, short, *components(short, 10)) for one in (short, measured)
    ]
    assert scores[1].nr == pytest.approx(scores[0].nr, abs=0.5)
    assert scores[1].distortion == pytest.approx(scores[0].distortion, abs=1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: dpanc.Ssanc(r_f=0), "r_f must be above 0"),
        (lambda: dpanc.Wiener(r_beta=float("nan")), "r_β must be above 0"),
        (lambda: dpanc.HearThrough(delay=4), "must be in seconds"),
        (lambda: dpanc.Fxlms(step=2), "step between 0 and 2"),
    ],
)
def test_bad_options_are_named(short, make, message):
    with pytest.raises(dpanc.DpancError, match=message):
        designed(short, make())


def test_limits_are_refused_at_once(ring):
    with pytest.raises(dpanc.DpancError, match="keeps one angle only"):
        designed(ring, "ssanc", keep="350..10")
    with pytest.raises(dpanc.DpancError, match="at most 65,536 taps"):
        designed(ring.with_filter_length(12_000), "wiener", np.ones((7, 30_000)))
