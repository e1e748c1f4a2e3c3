import io
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.io import savemat

from dpanc import Device, DpancError

TAPS = np.random.default_rng(0).uniform(-1, 1, (8, 3, 40)).astype(np.float32)
AZIMUTHS = np.arange(0, 360, 45)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def wavs(pattern, numbers):
    for number, taps in zip(numbers, TAPS, strict=True):
        soundfile.write(pattern.format(number), taps.T, 8000, "FLOAT")
    return [pattern.format(number) for number in numbers]


@pytest.mark.parametrize(
    ("pattern", "numbers", "options"),
    [
        ("ir-{}.wav", AZIMUTHS, []),
        ("az{}deg.wav", (AZIMUTHS + 135) % 360 - 135, []),
        ("ir_{:03}.wav", AZIMUTHS, []),
        ("take{}.wav", range(5, 13), ["--azimuths", "0:45:315"]),
    ],
)
def test_a_series_of_wavs(cli, pattern, numbers, options):
    Path("g.txt").write_text("0.5\n0.25\n")
    answers = ["--references", "1,0", "--error", 2, "--counter-clockwise", "--data-rate", 8000, *options]
    assert cli("device", "init", *sorted(wavs(pattern, numbers)), "g.txt", "-o", "sub/d.toml", *answers).code == 0
    device = Device.load("sub/d.toml")
    assert np.array_equal(device.field.impulse_responses, TAPS[:, [1, 0, 2]])
    assert device.secondary_path.tolist() == [0.5, 0.25]


def test_it_asks_at_a_terminal(cli, monkeypatch):
    names = np.array(["front", "rear", "ear"], dtype=object)
    savemat("m.mat", {"set": {"h": TAPS.transpose(2, 0, 1), "Fs": 8000, "azimuth": -AZIMUTHS, "mic_names": names}})
    terminal = io.StringIO("front rear\nEar\nyes\n")
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", terminal)
    done = cli("device", "init", "m.mat")
    assert "0 front, 1 rear, 2 ear" in done.err
    assert np.array_equal(Device.load("device.toml").field.impulse_responses, TAPS)


def test_what_it_cannot_know_stays_open_and_edits_are_safe(cli):
    files = wavs("ir_{}.wav", AZIMUTHS)
    assert "--clockwise: Do the azimuths" in cli("device", "init", *files, "--references", "0-1", "--error", 2).out
    with pytest.raises(DpancError, match="clockwise: this is still open"):
        Device.load("device.toml")
    assert "--force" in cli("device", "init", *files).err
    assert "would overwrite" in cli("device", "init", *files, "-o", files[0], "--force").err


def test_a_table_of_positions(cli):
    Path("mics.csv").write_text("200,0\n0,200\n-200,0\n")
    assert "--unit" in cli("device", "init", "mics.csv").out
    cli("device", "init", "mics.csv", "--unit", "mm", "--loudspeaker-distance", 0.06, "--force")
    device = Device.load("device.toml")
    assert (device.field.positions[1].tolist(), len(device.secondary_paths)) == ([0, 0.2, 0], 1)


def test_published_files(cli, data):
    aid, earphone = sorted((data / "paths/olhead_kemar").iterdir()), min((data / "paths/pandar").glob("*.ita"))
    answers = ["--references", "BTE_fr-r,BTE_rear-r", "--error", "ED-r", "--secondary-channels", "SecondaryR"]
    assert "n_samples_rejected" in cli("device", "init", *aid, earphone, *answers, "--clockwise").out
    assert Device.load("device.toml").channel_names == ("BTE_fr-r", "BTE_rear-r")
    for name in ("GeneralFIR", "hrirs_ctf_inverted_smoothed"):
        done = cli("device", "init", data / f"paths/sofa/{name}.sofa", "--force")
        assert "from one direction" in done.out and "needs responses from several directions" in done.err
