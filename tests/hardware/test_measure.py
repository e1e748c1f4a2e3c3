import json

import numpy as np
import pytest
from scipy import signal

from dpanc import Device
from dpanc.dsp.spectra import decibels, frequency_response
from dpanc.errors import InputError
from dpanc.formats.audio import write_audio
from dpanc.hardware import soundcard
from dpanc.hardware.measure import deconvolve, exponential_sweep

from ..audio_files import read_audio

RATE = 16_000
SWEEP = exponential_sweep(RATE, 2)
PATHS = np.pad(np.random.default_rng(0).standard_normal((2, 200)) * np.exp(-np.arange(200) / 20) / 3, ((0, 0), (9, 0)))


def recorded(sweep=SWEEP, *, latency=1234.4, snr=40, card=lambda sound: sound, seed=1):
    """Two microphones and then the loop-back, each with its own noise."""
    n_fft = len(sweep) + 8000
    played = np.fft.irfft(np.fft.rfft(sweep, n_fft) * np.exp(-2j * np.pi * np.fft.rfftfreq(n_fft) * latency), n_fft)
    played = card(played)
    clean = np.vstack([signal.fftconvolve(played[None], PATHS)[:, :n_fft], played])
    level = np.linalg.norm(clean, axis=1, keepdims=True) / np.sqrt(2 * RATE) * 10 ** (-snr / 20)
    return clean + level * np.random.default_rng(seed).standard_normal(clean.shape)


def error(responses, wanted=PATHS):
    return decibels(
        np.sum((responses - np.pad(wanted, ((0, 0), (0, responses.shape[1] - wanted.shape[1])))) ** 2, axis=1),
        np.sum(wanted**2, axis=1),
    )


def test_at_40_db_snr_the_paths_and_their_own_delay_come_back():
    found = deconvolve(recorded(), SWEEP, RATE, loopback=2)
    assert error(found.responses).max() < -42
    assert (found.channels, round(found.removed * RATE)) == ((0, 1), 1234)


@pytest.mark.parametrize("rate", [8000, 16_000, 48_000])
def test_no_sweep_has_a_null_at_half_the_rate(rate):
    for duration in (0.5, 1, 2, 3):
        spectrum = abs(np.fft.rfft(exponential_sweep(rate, duration, silence=0)))
        assert spectrum[len(spectrum) // 2 :].min() > 0.25 * spectrum[len(spectrum) // 2]


@pytest.mark.parametrize("snr", [10, 40])
def test_the_stated_snr_is_the_true_error(snr):
    found = deconvolve(recorded(latency=0, snr=snr)[:2], SWEEP, RATE)
    assert np.allclose(found.snr, -error(found.responses), atol=2.5)


def test_the_loop_back_takes_out_the_cards_filter_and_clock_but_not_its_gain():
    def card(sound):
        return -0.5 * signal.lfilter(*signal.butter(1, 5, "high", fs=RATE), signal.resample(sound, len(sound) + 2))[:-2]

    found = deconvolve(recorded(card=card), SWEEP, RATE, loopback=2)
    assert error(found.responses, -0.5 * PATHS).max() < -35


def test_a_loudspeakers_harmonics_stay_out_of_the_response():
    def measured(bend):
        fine = signal.resample_poly(SWEEP, 4, 1)
        played = signal.resample_poly(fine + bend * fine**2, 1, 4)
        return deconvolve(recorded(played, latency=0, snr=80)[:2], SWEEP, RATE).responses

    assert error(measured(2), measured(0)).max() < -40  # the second harmonic is at −20 dB


def test_aligning_keeps_the_delays_between_channels():
    found, hertz = deconvolve(recorded(latency=5000)[:2], SWEEP, RATE, align=True), np.linspace(100, 2500, 20)
    got = frequency_response(found.responses, hertz, RATE) * np.exp(-2j * np.pi * hertz * (found.removed - 5000 / RATE))
    assert np.allclose(got, frequency_response(PATHS, hertz, RATE), atol=0.02)


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda sound: sound, {"loopback": 0}, "does not hold the plain sweep"),
        (lambda sound: sound, {"loopback": 3}, "must be one of them"),
        (lambda sound: np.pad(sound, ((0, 0), (RATE, 0))), {}, "--loopback"),
        (lambda sound: sound[:, : 2 * RATE + 1500], {"loopback": 2}, "too soon"),
        (lambda sound: sound[:, 4000:], {}, "misses part"),
        (lambda sound: np.clip(20 * sound, -1, 1), {}, "clips"),
        (lambda sound: sound[:, ::-1], {}, "does not hold this sweep"),
        (lambda sound: 0 * sound, {}, "does not hold this sweep"),
        (lambda sound: sound.T, {}, "transposed"),
    ],
)
def test_a_bad_recording_is_named(spoil, options, message):
    with pytest.raises(InputError, match=message):
        deconvolve(spoil(recorded()), SWEEP, RATE, **options)


def test_from_the_sweep_file_to_a_device(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("measure", "sweep", "-o", "sweep.wav", "--rate", RATE, "--duration", 2).code == 0
    write_audio("own.wav", recorded(read_audio("sweep.wav")[0][0]), RATE)
    arguments = ("measure", "responses", "own.wav", "--sweep", "sweep.wav", "--loopback", 2, "-o")
    assert "would overwrite" in cli(*arguments, ".").err
    assert min(json.loads(cli(*arguments, "paths", "--json").out)["responses"][0]["snr"]) > 42
    (tmp_path / "d.toml").write_text(
        'sample_rate = 8000\ngeometry.positions = [[0.2, 0]]\n[secondary]\nfile = "paths/own.wav"\nchannel = 0'
    )
    hertz = np.linspace(20, 2500, 50)
    assert np.allclose(
        Device.load("d.toml").secondary_response(hertz), frequency_response(PATHS[0], hertz, RATE), atol=0.03
    )


def test_recording_through_a_card_undoes_the_playback_gain(cli, tmp_path, monkeypatch):
    def play_and_record(sweep, _rate, *, inputs, max_level_db, **_):
        assert (inputs, max_level_db) == ([3, 1, 0], -20)
        return soundcard.Take(recorded(0.05 * sweep)[:, : len(sweep)], 0.05, -26)

    monkeypatch.setattr(soundcard, "play_and_record", play_and_record)
    arguments = ("measure", "record", "-o", tmp_path / "g.wav", "--inputs", "3,1", "--rate", RATE)
    assert "--loopback or --align" in cli(*arguments).err
    assert cli(*arguments, "--loopback", 0).code == 0
    assert error(read_audio(tmp_path / "g.wav")[0]).max() < -40
