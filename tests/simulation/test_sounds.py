import numpy as np
import pytest
import soundfile
from scipy import signal, stats

from dpanc.errors import DpancError, InputError
from dpanc.simulation import SYNTHETIC, Scene, Waveform, as_sound
from dpanc.simulation.recorded import without_pauses
from dpanc.simulation.sound import Tape


def draw(name, length=80_000, rate=8000, seed=0):
    return SYNTHETIC[name].draw(length, rate, np.random.default_rng(seed))


def octaves(samples):
    hertz, power = signal.welch(samples, 8000, nperseg=1024)
    return 10 * np.log10([power[(hertz >= low) & (hertz < 2 * low)].sum() for low in (125, 250, 500, 1000, 2000)])


@pytest.mark.parametrize("name", SYNTHETIC)
def test_realizations_share_a_character_and_no_waveform(name):
    first, second = draw(name, 240_000)
    strong = octaves(first) > octaves(first).max() - 15
    assert octaves(first)[strong] == pytest.approx(octaves(second)[strong], abs=2)
    assert np.mean((first - second) ** 2) > 0.1 * np.mean(first**2)


@pytest.mark.parametrize("name", SYNTHETIC)
@pytest.mark.parametrize("rate", [1000, 8000, 48000])
def test_every_half_second_has_sound(name, rate):
    for seed in range(3):
        power = np.mean(draw(name, 4 * rate, rate, seed).reshape(2, 8, -1) ** 2, axis=-1)
        assert power.min() > 0.1 * power.mean() > 0


@pytest.mark.parametrize(("name", "slope"), [("gaussian", 3), ("pink", 0), ("brown", -3)])
def test_noise_has_its_slope_and_is_gaussian(name, slope):
    samples = draw(name)[0]
    assert np.diff(octaves(samples)) == pytest.approx(slope, abs=0.5)
    assert abs(stats.kurtosis(np.diff(samples))) < 0.1


@pytest.mark.parametrize("name", ["brown", "siren", "horn"])
def test_blocks_join_without_a_click(name):
    (take,) = SYNTHETIC[name].takes(48000, np.random.default_rng(1), count=1, length=2000)
    steps = np.diff(Tape(take).read(200_000))
    assert np.abs(steps).max() < 6 * steps.std()


def test_excerpts_of_a_waveform_never_overlap():
    sound = Waveform(np.repeat([1.0, -1.0], 6000), 8000)
    for seed, length in enumerate([100, 4000, 6000, 50_000] * 5):
        first, second = sound.draw(length, 8000, np.random.default_rng(seed))
        assert first.min() * first.max() >= 0 <= second.min() * second.max()
        assert first.sum() * second.sum() < 0


def test_excerpts_avoid_faint_stretches():
    rng = np.random.default_rng(0)
    sound = Waveform(rng.standard_normal(64_000) * np.tile(np.repeat([1, 0.01], 8000), 4), 8000)
    assert min(sound.draw(2000, 8000, rng).std(axis=1).min() for _ in range(100)) > 0.2


def test_long_pauses_are_cut_and_short_ones_kept():
    beep = np.sin(np.arange(1600))
    clip = np.concatenate([np.zeros(8000), beep, np.zeros(800), beep, np.zeros(16_000), beep, np.zeros(4000)]) + 0.3
    kept = without_pauses(clip, 8000)
    assert len(kept) == 3 * 1600 + 800
    assert abs(kept.mean()) < 1e-3


def chirp(seconds):
    return 0.5 * np.sin(2 * np.pi * (200 * seconds + 20 * seconds**2))


@pytest.mark.parametrize("seconds", [2, 35])
def test_a_file_plays_from_its_beginning_at_any_rate(ring, tmp_path, seconds):
    soundfile.write(tmp_path / "talk.wav", np.outer(chirp(np.arange(seconds * 11025) / 11025), [0, 1]), 11025)
    heard = Scene(ring, f"{tmp_path}/talk.wav@0,start=0.5").render().desired[-1]
    assert len(heard) == 4000 + seconds * 8000
    assert heard[4400:-400] == pytest.approx(chirp(np.arange(seconds * 8000) / 8000)[400:-400] * 0.0894, abs=5e-4)


def test_a_short_file_loops_and_realizations_get_half_each(ring, tmp_path):
    seconds = np.arange(4000) / 8000
    soundfile.write(tmp_path / "two.wav", 0.5 * np.sin(2 * np.pi * np.outer([400, 1000], seconds)).ravel(), 8000)
    heard = Scene(ring, f"{tmp_path}/two.wav@0", duration=3).realizations()
    assert [np.abs(np.fft.rfft(one.desired[-1, -8000:])).argmax() for one in heard] == [400, 1000]


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.zeros(8000), "no sound"),
        (np.ones(10), "too short"),
        (np.full(8000, 1e30), "beyond full scale"),
        (np.full(8000, np.nan), "NaN"),
        (np.zeros(0), "no samples"),
    ],
)
def test_a_useless_file_is_named(ring, tmp_path, samples, message):
    soundfile.write(tmp_path / "bad.wav", samples, 8000, "FLOAT")
    with pytest.raises(DpancError, match=f"bad.wav.*{message}"):
        Scene(ring, f"{tmp_path}/bad.wav@0").render()


@pytest.mark.parametrize("scale", [1e-9, 2.0**31])
def test_a_files_own_level_does_not_matter(ring, tmp_path, scale):
    samples = np.random.default_rng(0).standard_normal(4000)
    for name, gain in (("usual", 0.1), ("odd", scale)):
        soundfile.write(tmp_path / f"{name}.wav", gain * samples, 8000, "FLOAT")
    usual, odd = (Scene(ring, f"{tmp_path}/{name}.wav@0").render().mixture for name in ("usual", "odd"))
    assert odd == pytest.approx(usual, abs=1e-6)


def test_a_silent_waveform_is_refused():
    with pytest.raises(InputError, match="of sound"):
        Waveform(np.zeros(8000), 8000)


def test_spellings_of_a_name_agree():
    assert as_sound(" Colored") is as_sound("coloured") is not as_sound("white") is as_sound("gaussian")
