from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpanc.errors import FileError
from dpanc.formats.settings import Settings, check_settings, read_settings


class Part(Settings):
    level: float | list[float] = 0.0
    kind: Literal["a", "b"] = "a"


class Whole(Settings):
    sample_rate: int
    band: tuple[float, float] = (1, 2)
    part: Part | list[Part] | None = None


def read(tmp_path, text):
    (path := tmp_path / "s.toml").write_text(text, encoding="utf-8")
    return read_settings(path, Whole)


def test_lists_fill_tuples_and_whole_numbers_fill_floats(tmp_path):
    found = read(tmp_path, "\ufeffversion = 1\r\nsample_rate = 8\r\nband = [20, 30]\r\n[[part]]\r\nlevel = 3\r\n")
    assert (found.sample_rate, found.band, found.part[0].level) == (8, (20.0, 30.0), 3.0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("samplerate = 8", "unknown key 'samplerate': did you mean 'sample_rate'"),
        ("sample_rate = 8\n[[part]]\n[[part]]\nlevl = 1", r"'part\[1\].levl': did you mean 'level'"),
        ("[part]\nsample_rate = 8", "move it to the top"),
        ("sample_rate = 8\nlevel = 1", r"belongs under \[part\]"),
        ("", "sample_rate is missing"),
        ("sample_rate = '8'", "sample_rate should be a valid integer; it is '8'"),
        ("sample_rate = 8\npart.level = nan", "part.level should be a finite number"),
        ("sample_rate = 8\npart.level = [1, 'x']", r"part.level\[1\] should be a valid number"),
        ("sample_rate = 8\npart.kind = 'c'", "part.kind should be 'a' or 'b'"),
        ("sample_rate = 8,5", "decimal point"),
        ('file = "C:\\Users\\x"', "single quotes"),
        ("version = 2\nsample_rate = 8", "upgrade dpanc"),
        pytest.param("band = " + "[" * 5000, "not valid TOML", id="nested"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(FileError, match=message):
        read(tmp_path, text)


KEYS = st.sampled_from(["sample_rate", "band", "part", "level", "kind", "x"])
VALUES = st.recursive(
    st.floats() | st.integers() | st.text(max_size=3) | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(KEYS, VALUES, max_size=3))
def test_any_values_give_a_model_or_one_line(values):
    try:
        assert check_settings(values, Whole, "here").sample_rate == values["sample_rate"]
    except FileError as failure:
        assert "\n" not in str(failure)
