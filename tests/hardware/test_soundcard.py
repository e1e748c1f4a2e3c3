import sys

import numpy as np
import pytest

from dpanc import DpancError
from dpanc.hardware import soundcard
from dpanc.hardware.soundcard import Capture, audio_devices, find_audio_device, play_and_record

from .fake_card import BLOCK

QUIET = np.zeros((8, 80_000))
TONE = 3 * np.sin(np.arange(2000.0))


@pytest.mark.parametrize(("wanted", "index"), [(None, 0), (1, 1), (" 2", 2), ("studio 8", 0), ("MONI", 1)])
def test_a_card_is_found_by_number_or_name(plug_in, wanted, index):
    plug_in(QUIET)
    assert find_audio_device(wanted, inputs=[0]).index == index


@pytest.mark.parametrize(
    ("wanted", "inputs", "cause"),
    [("studio", [0], "several"), ("7", [0], "no audio device '7'"), ("cam", [0, 1], "too few channels: 2 in")],
)
def test_a_wrong_card_lists_the_choices(plug_in, wanted, inputs, cause):
    plug_in(QUIET)
    with pytest.raises(DpancError, match=f"{cause}.*0 'Studio 8' .Fake, 8 in, 2 out, 8000 Hz.; 1 'Studio 8 Monitor'"):
        find_audio_device(wanted, inputs=inputs)


def test_no_card_at_all(plug_in):
    card = plug_in(QUIET)
    card.cards, card.default.device = [], [-1, -1]
    with pytest.raises(DpancError, match="no default audio input; none was found"):
        find_audio_device(None, inputs=[0])


def test_a_missing_library_names_its_install_command(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    with pytest.raises(DpancError, match=r"pip install .*\[live\]"):
        audio_devices()
    monkeypatch.delitem(sys.modules, "sounddevice")
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(DpancError, match="apt install libportaudio2"):
        audio_devices()


@pytest.mark.parametrize(
    ("gain", "ceiling", "levels"), [(1, -20, [-50, -35, -20]), (1, -60, [-60]), (10, 0, [-50, -35, -26])]
)
def test_the_level_rises_in_steps_and_stops_short_of_clipping(plug_in, gain, ceiling, levels):
    card = plug_in(QUIET, gain=gain)
    take = play_and_record(TONE, 8000, inputs=[3, 1], outputs=[0], max_level_db=ceiling)
    assert [20 * np.log10(stream.peaks[0]) for stream in card.streams] == pytest.approx(levels, abs=0.01)
    assert take.level_db == pytest.approx(levels[-1], abs=0.01) and take.recorded.shape == (2, 2000)
    np.testing.assert_allclose(take.recorded[0, BLOCK:], gain * take.gain * TONE[:-BLOCK], 0, 1e-6)


def test_only_the_named_outputs_play(plug_in):
    card = plug_in(QUIET + 0.01)
    play_and_record(TONE, 8000, inputs=[0], outputs=[1], max_level_db=-50)
    assert (card.streams[0].peaks > 0).tolist() == [False, True]


@pytest.mark.parametrize(
    ("card", "options", "message", "passes"),
    [
        ({"gain": 1000}, {}, "input 0 clips with the output at -50 dBFS", 1),
        ({"gain": 0}, {}, "silent", 1),
        ({"gain": 1, "troubled": range(999)}, {}, "keeps dropping samples", 3),
        ({"rate": 44_100}, {}, "cannot run at 8000 Hz: choose from 44100, 96000 Hz", 0),
        ({}, {"max_level_db": 20}, "below full scale", 0),
        ({}, {"max_level_db": np.nan}, "below full scale", 0),
        ({}, {"outputs": [2]}, "too few channels", 0),
    ],
)
def test_a_fault_stops_it_before_it_is_loud(plug_in, card, options, message, passes):
    fake = plug_in(QUIET, **card)
    with pytest.raises(DpancError, match=message):
        play_and_record(TONE, 8000, inputs=[0], **options)
    assert len(fake.streams) == passes and all(stream.peaks.max() < 0.004 for stream in fake.streams)


def test_a_pass_with_a_dropout_is_played_again(plug_in):
    card = plug_in(QUIET, gain=1, troubled=[1])
    play_and_record(TONE, 8000, inputs=[0], max_level_db=-50)
    assert len(card.streams) == 2


def test_a_reader_that_falls_far_behind_loses_blocks_and_counts_them(plug_in, monkeypatch):
    monkeypatch.setattr(soundcard, "BACKLOG_SECONDS", 3.5 * BLOCK / 8000)
    card = plug_in(QUIET[:, : 10 * BLOCK], pause=0)
    capture = Capture(audio_devices()[0], [0, 1], 8000)
    with capture.running() as blocks:
        card.streams[0].join()
        assert next(blocks).shape == (2, 4 * BLOCK) and capture.dropouts == 6
        with pytest.raises(DpancError, match="'Studio 8' stopped"):
            next(blocks)
