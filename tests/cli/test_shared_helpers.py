import json
import random
import sys

import numpy as np
import pytest

from dpanc import DpancError, Sector
from dpanc.cli import output
from dpanc.cli.inputs import parse_channels


@pytest.mark.parametrize("text", ["0,1,2", "0-2", " 0, 1 ,2, ", "0 1 2", "0;1;2", "0..2", "0 – 1,2"])
def test_channel_lists_as_people_type_them(text):
    assert parse_channels(text) == (0, 1, 2)


def test_channel_order_is_kept():
    assert parse_channels("7,3-1") == (7, 3, 2, 1)


@pytest.mark.parametrize("text", ["", "-1", "0,0", "0-", "1.5", "a", "0-2-4", "0-99999999999", "0-9999," * 9999])
def test_other_channel_lists_are_refused(text):
    with pytest.raises(DpancError):
        parse_channels(text)


def test_any_channel_text_gives_distinct_numbers_or_an_error():
    dice, accepted = random.Random(0), 0
    for _ in range(3000):
        try:
            channels = parse_channels("".join(dice.choices("0129,-. ;²x\n", k=dice.randrange(8))))
        except DpancError:
            continue
        accepted += 1
        assert len(set(channels)) == len(channels) > 0 and min(channels) >= 0
    assert accepted > 100


def test_json_is_strict(capsys):
    output.show({"a": np.array([1.5, np.nan]), "b": (Sector(350, 20), np.True_)}, "text", as_json=True)
    assert json.loads(capsys.readouterr().out) == {"a": [1.5, None], "b": ["350..10", True]}


def test_columns_line_up():
    assert output.table(["Name", "dB"], [["a", np.float32(-0.01)], ["longer", None]]) == (
        "Name     dB\na       0.0\nlonger    -"
    )


def test_a_log_gets_lines_of_progress_and_a_terminal_a_bar(capsys, monkeypatch):
    monkeypatch.setattr(output, "_SECONDS_BETWEEN_LINES", 0)
    with output.progress("Work", 4) as advance:
        list(output.counted([np.zeros((2, 1)), np.zeros((2, 3))], advance))
    assert tuple(capsys.readouterr()) == ("", "Work: 25%\nWork: 100%\n")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with output.progress("[/b] work", 4) as advance:
        advance(2)
    drawn = capsys.readouterr().err
    assert "[/b] work" in drawn and "50%" in drawn and "━" in drawn
