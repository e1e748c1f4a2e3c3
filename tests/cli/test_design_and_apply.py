import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

import dpanc
from dpanc.formats.audio import write_audio
from dpanc.simulation import Scene

from ..audio_files import read_audio

RING = ["--device", "ring6", "--keep", "0"]


@pytest.fixture(scope="module")
def heard(ring):
    return Scene(ring, "gaussian@0", "pink@100", duration=1).render(0)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, heard, ring):
    monkeypatch.chdir(tmp_path)
    write_audio("take.wav", heard.references, 8000)
    dpanc.FilterBank(np.random.default_rng(0).normal(size=(6, 256)) / 50, ring).save("bank.npz")


def designed(cli, *arguments):
    outcome = cli("design", *arguments, "-o", "out.npz", "--json")
    assert outcome.code == 0, outcome.err
    return json.loads(outcome.out), dpanc.FilterBank.load("out.npz")


def test_design_says_what_it_found_and_is_right(cli, heard, ring):
    result, bank = designed(cli, "take.wav", *RING)
    scores = dpanc.score(bank.taps, ring, heard.noise, heard.desired)
    assert result["noise_directions"] == pytest.approx([100], abs=1)
    assert scores.nr > 22 and result["expected_nr"] == pytest.approx(scores.nr, abs=3)
    text = cli("design", "take.wav", *RING, "-o", "out.npz").out
    assert (
        "100°" in text and f"{result['expected_nr']:.1f} dB" in text and f"{result['expected_distortion']:.1f}" in text
    )


def test_options_reach_the_library(cli, heard, ring):
    write_audio("all.wav", heard.mixture[::-1], 8000)
    options = ["--channels", "6-1", "--error-channel", 0, "--start", 0.25, "--duration", 0.5, "--taps", 64]
    result, bank = designed(cli, "all.wav", *RING, "--keep", "-170..200", "--weight", 1, *options)
    part, short = heard[2000:6000], ring.with_filter_length(64)
    expected = dpanc.design(part.references, 8000, short, keep=[0, "190..200"], weight=1, error=part.error)
    np.testing.assert_allclose(bank.taps, expected.taps, atol=1e-6)
    assert result["keep"] == ["0", "190..200"]


def test_a_method_with_no_model_of_the_scene_is_judged_too(cli, heard):
    write_audio("all.wav", heard.mixture, 8000)
    result, bank = designed(cli, "all.wav", *RING, "--error-channel", 6, "--method", "wiener")
    assert bank.method == "wiener" and result["expected_nr"] > 15
    assert result["expected_distortion"] > -4  # it cancels the desired sound as well


def test_a_recording_at_another_rate(cli, heard, ring):
    write_audio("fast.wav", resample_poly(heard.references, 441, 80, axis=1, window=("kaiser", 10)), 44100)
    _, bank = designed(cli, "fast.wav", *RING)
    assert dpanc.score(bank.taps, ring, heard.noise, heard.desired).nr > 22
    cli("apply", "out.npz", "take.wav", "-o", "a.wav")
    cli("apply", "out.npz", "fast.wav", "-o", "b.wav")
    (first, _), (second, rate) = read_audio("a.wav"), read_audio("b.wav")
    assert rate == 8000 and np.std((first - second)[0, 400:-400]) < 0.01 * np.std(first)


def test_a_fixed_bank_lists_its_directions(cli):
    result, _ = designed(cli, *RING, "--noise-from", "80..100", "--report", "fixed.html")
    rows = {row["azimuth"]: row for row in result["by_direction"]}
    assert rows[90]["nr"] > 8 and abs(rows[0]["nr"]) < 2
    assert [azimuth for azimuth, row in rows.items() if row["kept"]] == [0]
    assert "<audio" not in Path("fixed.html").read_text(encoding="utf-8")


def test_a_bank_that_changes_the_kept_sound_says_so(cli):
    overlapping = ("design", *RING, "--noise-from", "0..30", "-o", "out.npz", "--weight")
    assert "--weight above 0.01" in cli(*overlapping, 0.01).out
    assert "--weight" not in cli(*overlapping, 30).out


def test_a_tap_budget_and_another_rate_are_designed_for(cli, heard, ring):
    _, full = designed(cli, "take.wav", *RING)
    _, short = designed(cli, "take.wav", *RING, "--taps", 16)
    cut, fitted = (dpanc.score(bank.taps[:, :16], ring, heard.noise, heard.desired) for bank in (full, short))
    assert short.taps.shape == (6, 16) and fitted.nr > cut.nr + 3
    _, fast = designed(cli, "take.wav", "--device", "ring6@48000", "--keep", 0)
    parts = (resample_poly(part, 6, 1, axis=1, window=("kaiser", 10)) for part in (heard.noise, heard.desired))
    assert fast.taps.shape == (6, 1536)
    assert dpanc.score(fast.taps, fast.device, *parts).nr == pytest.approx(
        dpanc.score(full.taps, ring, heard.noise, heard.desired).nr, abs=1
    )


def test_apply_is_one_convolution(cli, heard):
    write_audio("long.wav", sound := np.tile(heard.mixture, 5), 8000)
    assert cli("apply", "bank.npz", "long.wav", "--error-channel", 6, "-o", "drive.wav", "-d", "ring6").err == ""
    taps = dpanc.FilterBank.load("bank.npz").taps
    expected = sum(np.convolve(row, signal)[:40000] for row, signal in zip(taps, sound[:6], strict=True))
    np.testing.assert_allclose(read_audio("drive.wav")[0][0], expected, atol=1e-6)


def test_faulty_channels_are_named(cli, heard):
    sound = heard.references.copy()
    sound[1], sound[4] = 0, np.clip(20 * sound[4], -1, 1)
    soundfile.write("faulty.wav", sound.T, 8000, "PCM_16")
    result, bank = designed(cli, "faulty.wav", *RING)
    assert not bank.taps[1].any()
    for said in (
        " ".join(result["notes"]),
        cli("design", "faulty.wav", *RING, "-o", "out.npz").err,
        cli("apply", "bank.npz", "faulty.wav", "-o", "drive.wav").err,
        cli("locate", "faulty.wav", "--device", "ring6").err,
    ):
        assert said.count("channel 1 is dead") == said.count("channel 4 clips") == 1


def test_a_device_that_fits_but_differs_is_pointed_out(cli, ring):
    dpanc.Device.from_geometry(2 * ring.field.positions, secondary_path=[0, 1], sample_rate=8000).save("wide.toml")
    assert "wide.toml differs" in cli("apply", "bank.npz", "take.wav", "-o", "drive.wav", "-d", "wide.toml").err


def test_a_drive_beyond_full_scale_is_reported_and_not_clipped(cli, heard):
    write_audio("loud.wav", 100 * heard.references, 8000)
    assert "would clip" in cli("apply", "bank.npz", "loud.wav", "-o", "drive.wav").err
    assert np.abs(read_audio("drive.wav")[0]).max() > 2


def test_silence_gives_a_zero_bank_and_a_report(cli):
    write_audio("silent.wav", np.zeros((6, 8000)), 8000)
    _, bank = designed(cli, "silent.wav", *RING, "--report", "report.html")
    assert not bank.taps.any() and "nan" not in Path("report.html").read_text(encoding="utf-8").split("base64")[0]


def test_locate_prints_a_table_and_draws(cli):
    outcome = cli("locate", "take.wav", "--device", "ring6", "--plot", "where.png")
    assert {round(float(line.split()[1][:-1])) % 360 for line in outcome.out.splitlines()[1:]} == {0, 100}
    assert Path("where.png").read_bytes()[1:4] == b"PNG"


DESIGN = "design --device ring6 --keep 0 -o old.npz"
REFUSALS = {
    f"{DESIGN} four.wav": "four.wav has 4 channel.*--channels",
    f"{DESIGN} take.wav --channels 0-3": "--channels names 4",
    f"{DESIGN} take.wav --channels 1-6": "numbered 0 to 5",
    f"{DESIGN} take.wav --error-channel 5": "5 channel.* besides the error microphone",
    f"{DESIGN} take.wav --channels 0-5 --error-channel 5": "both a reference and",
    f"{DESIGN} deaf.wav": "deaf.wav has 7 channel.*--error-channel",
    f"{DESIGN} deaf.wav --error-channel 7": "numbered 0 to 6: choose among those, not 7",
    f"{DESIGN} deaf.wav --error-channel 6": "error microphone is dead",
    f"{DESIGN} lossy.ogg": "lossy format",
    f"{DESIGN} slow.wav": "4000 Hz, too low",
    f"{DESIGN} sideways.wav": "transposed",
    f"{DESIGN} nan.wav": "NaN .* channel 3 at 4.500 s",
    f"{DESIGN} take.wav --duration 0.005": "too short",
    f"{DESIGN} take.wav --start 2": "ends at 1 s",
    f"{DESIGN} take.wav --start nan": "start must be",
    f"{DESIGN} empty.wav": "no samples",
    f"{DESIGN} missing.wav": "No such file",
    f"{DESIGN} bank.npz": "as audio",
    f"{DESIGN} .": "directory",
    f"{DESIGN} take.wav --keep left": "not a direction",
    f"{DESIGN} take.wav --weight -1": "zero or more",
    f"{DESIGN} take.wav --taps 0": "filter length",
    f"{DESIGN} take.wav --method best": "no method",
    f"{DESIGN} take.wav --method wiener": "--error-channel",
    f"{DESIGN} take.wav --method wiener --model a.onnx": "--model is for the network",
    f"{DESIGN} take.wav --noise-from 90": "fixed bank",
    f"{DESIGN} --method network": "need a recording",
    f"{DESIGN} take.wav -o take.wav": "would overwrite",
    f"{DESIGN} take.wav -o link.npz": "would overwrite",
    f"{DESIGN} take.wav --report take.wav": "would overwrite",
    f"{DESIGN} take.wav --report old.npz": "would overwrite",
    f"{DESIGN} take.wav --report take.wav/report.html": "cannot write take.wav/report.html",
    f"{DESIGN} take.wav --report new.html -o take.wav/bank.npz": "cannot write take.wav/bank.npz",
    f"{DESIGN} -o four.wav": "four.wav .*\\.npz",
    f"{DESIGN} take.wav --report four.wav": "four.wav .*\\.html",
    "apply bank.npz nan.wav -o four.wav": "NaN",
    "apply bank.npz four.wav -o drive.wav": "has 4 channel",
    "apply take.wav bank.npz -o drive.wav": "not a dpanc bank",
    "apply bank.npz take.wav -o drive.wav --device ring6@16000": "was made for",
    "apply bank.npz take.wav -o take.wav": "would overwrite",
    "apply bank.npz take.wav -o bank.npz": "would overwrite",
    "locate take.wav --device ring6 --plot take.wav": "would overwrite",
    "locate take.wav --device ring6 --plot where.txt": "end the name with",
    "design take.wav --device wide.toml --keep 0 -o wide.toml": "would overwrite",
}


@pytest.mark.parametrize("line", REFUSALS)
def test_bad_input_gets_one_line_and_changes_no_file(cli, heard, ring, line):
    spoilt = np.tile(heard.references, 5)
    spoilt[3, 36000] = np.nan
    contents = {"nan": spoilt.T, "four": heard.references[:4].T, "sideways": spoilt[:, :900], "empty": spoilt.T[:0]}
    for name, frames in contents.items():
        soundfile.write(f"{name}.wav", frames, 8000, "FLOAT")
    soundfile.write("deaf.wav", np.pad(heard.references.T, ((0, 0), (0, 1))), 8000)
    soundfile.write("lossy.ogg", spoilt.T[:100], 8000)
    soundfile.write("slow.wav", heard.references.T, 4000)
    dpanc.Device.from_geometry(2 * ring.field.positions, secondary_path=[0, 1], sample_rate=8000).save("wide.toml")
    Path("old.npz").write_text("an earlier result")
    Path("link.npz").symlink_to("take.wav")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    outcome = cli(*line.split())
    said = [said for said in outcome.err.splitlines() if not said.startswith(("compiling", "Designing:"))]  # progress
    assert (outcome.code, outcome.out, len(said)) == (1, "", 1), outcome.err
    assert re.search(REFUSALS[line], outcome.err), outcome.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_help_imports_no_numerics():
    program = "import sys, dpanc.cli.main as m; m.build_app(); print({'numpy', 'rich', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
