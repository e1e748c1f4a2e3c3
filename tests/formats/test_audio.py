import logging
import os
import struct
import warnings

import numpy as np
import pytest
import soundfile
from scipy.io import wavfile

from dpanc import DpancError
from dpanc.formats import audio
from dpanc.formats.audio import audio_writer, open_recording, write_audio

SOUND = np.random.default_rng(0).uniform(-0.9, 0.9, (3, 1000)).astype(np.float32)


def read_audio(path, **part):
    recording = open_recording(path, **part)
    return recording.read(), recording.sample_rate


@pytest.mark.parametrize(
    ("container", "subtype", "step"),
    [
        ("WAV", "PCM_U8", 2**-7),
        ("WAV", "PCM_16", 2**-15),
        ("WAVEX", "PCM_24", 2**-23),
        ("RF64", "PCM_32", 2**-23),
        ("W64", "DOUBLE", 0),
        ("FLAC", "PCM_24", 2**-23),
        ("AIFF", "PCM_16", 2**-15),
    ],
)
def test_content_decides_the_format_and_full_scale_is_one(tmp_path, container, subtype, step):
    soundfile.write(tmp_path / "take", SOUND.T, 8000, subtype, format=container)
    signals, rate = read_audio((tmp_path / "take").rename(tmp_path / "täke 1.raw"))
    assert rate == 8000
    np.testing.assert_allclose(signals, SOUND, rtol=0, atol=step)


def test_channels_and_times_are_picked(tmp_path):
    write_audio(tmp_path / "a.wav", SOUND, 1000)
    recording = open_recording(tmp_path / "a.wav", channels=[2, 0], start=0.25, duration=0.5)
    assert [block.shape[1] for block in recording.blocks(200)] == [200, 200, 100]
    np.testing.assert_array_equal(recording.read(), SOUND[[2, 0], 250:750])
    np.testing.assert_array_equal(recording.middle(0.1).read(), SOUND[[2, 0], 450:550])
    assert open_recording(tmp_path / "a.wav", start=0.9, duration=np.inf).samples == 100


@pytest.mark.parametrize(
    "name",
    [
        "24bit-16kHz-bext-mono.wav",
        "32bitIEEE-16kHz-bext-mono.wav",
        "RF64-16bit-8kHz-stereo-reaper.wav",
        "sounddevices_A101_3.WAV",
    ],
)
def test_recorders_files_agree_with_another_reader(data, name):
    with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):
        rate, frames = wavfile.read(data / "wav" / name)
    scale = 1 if frames.dtype.kind == "f" else -np.iinfo(frames.dtype).min
    signals, our_rate = read_audio(data / "wav" / name)
    assert our_rate == rate
    np.testing.assert_array_equal(signals, np.atleast_2d(frames.T / scale))


def test_adpcm_blocks_start_with_their_stored_samples(data):
    path = data / "wav" / "4-bit-imaadpcm-8kHz-noBext-mono-reaper.wav"
    content = path.read_bytes()
    stored = np.frombuffer(content, "<i2", offset=content.index(b"data") + 8)[::512]  # 1,024 bytes to 2,041 samples
    signals, rate = read_audio(path)
    assert (rate, len(stored)) == (8000, 30)
    np.testing.assert_array_equal(signals[0, ::2041], stored / 32768)
    np.testing.assert_array_equal(read_audio(path, start=1.5, duration=1)[0], signals[:, 12000:20000])


def test_a_loud_wav_is_kept_whole_and_reported(tmp_path, caplog):
    with caplog.at_level(logging.WARNING, "dpanc"):
        write_audio(tmp_path / "a.wav", [0.0, -4.0, 2.0], 8000)
    assert soundfile.read(tmp_path / "a.wav")[0].tolist() == [0, -4, 2]
    assert "+12.0 dBFS" in caplog.text


@pytest.mark.parametrize(
    ("name", "signals", "message"),
    [
        ("a.flac", [1.5], "would clip, at \\+3.5 dBFS"),
        ("a.wav", [1e39], "would clip"),
        ("a.wav", [np.nan], "NaN"),
        ("a.flac", np.zeros((9, 20)), "9 channel"),
        ("a.mp3", [0.0], "end the name with"),
    ],
)
def test_a_refused_write_leaves_the_old_file(tmp_path, name, signals, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(DpancError, match=message):
        write_audio(tmp_path / name, signals, 8000)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_long_file_is_rf64_and_an_unannounced_one_is_refused(tmp_path, monkeypatch):
    with audio_writer(tmp_path / "long.wav", 48000, channels=3, samples=400_000_000) as write:
        write(SOUND)
    assert (tmp_path / "long.wav").read_bytes()[:4] == b"RF64"
    np.testing.assert_array_equal(read_audio(tmp_path / "long.wav")[0], SOUND)
    monkeypatch.setattr(audio, "WAV_LIMIT_BYTES", 20_000)
    with (
        pytest.raises(DpancError, match="outgrown"),
        audio_writer(tmp_path / "b.wav", 1000, channels=3, samples=0) as w,
    ):
        w(np.tile(SOUND, 2))


@pytest.mark.slow
def test_the_end_of_a_file_over_4_gb_reads_back(tmp_path):
    block, count = np.zeros((8, 1 << 16), np.float32), 2100
    with audio_writer(tmp_path / "a.wav", 1 << 16, channels=8, samples=count << 16) as write:
        for second in range(count):
            block[7, -1] = second / 4096
            write(block)
    size, (signals, _) = (tmp_path / "a.wav").stat().st_size, read_audio(tmp_path / "a.wav", start=count - 1)
    (tmp_path / "a.wav").unlink()
    assert size > 1 << 32
    np.testing.assert_array_equal(signals, block)


def test_a_wav_whose_length_wrapped_at_4_gb_is_not_read_in_part(tmp_path):
    soundfile.write(tmp_path / "a.wav", SOUND[0], 8000)
    with (tmp_path / "a.wav").open("r+b") as file:
        file.truncate(2044 + (1 << 32))  # sparse
    with pytest.raises(DpancError, match="RF64"):
        open_recording(tmp_path / "a.wav")


@pytest.mark.parametrize("stated", [0xFFFFFFFF, 0x7FFFFFFF])
def test_a_streamed_wav_with_no_true_length_is_read_to_its_end(tmp_path, stated):
    soundfile.write(tmp_path / "a.wav", SOUND.T, 8000)
    content = bytearray((tmp_path / "a.wav").read_bytes())
    content[4:8] = content[40:44] = struct.pack("<I", stated)
    (tmp_path / "a.wav").write_bytes(content)
    np.testing.assert_allclose(read_audio(tmp_path / "a.wav")[0], SOUND, atol=2**-15)


def test_a_wav_whose_header_was_never_finished_is_not_called_empty(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.tile(SOUND, 20).T, 8000)
    content = bytearray((tmp_path / "a.wav").read_bytes())
    content[4:8], content[40:44] = struct.pack("<I", 36), bytes(4)
    (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(DpancError, match="recover it"):
        open_recording(tmp_path / "a.wav")


def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "a.wav")
    with pytest.raises(DpancError, match="is a pipe"):
        open_recording(tmp_path / "a.wav")


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.rf64"])
def test_damaged_files_give_samples_or_an_error(tmp_path, name):
    write_audio(tmp_path / name, SOUND, 8000)
    clean, random, refused = np.fromfile(tmp_path / name, np.uint8), np.random.default_rng(1), 0
    for _ in range(150):
        content = clean.copy()
        content[random.integers(0, 110, 2)] = random.integers(0, 256, 2)
        content[: random.choice([len(content), random.integers(len(content))])].tofile(tmp_path / name)
        try:
            assert np.isfinite(read_audio(tmp_path / name)[0]).all()
        except DpancError:
            refused += 1
    assert 0 < refused < 150
