import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpanc.directions import Sector, as_sectors
from dpanc.errors import InputError


@pytest.mark.parametrize(
    ("given_as", "meant"),
    [
        (-78, [(282, 0)]),
        (np.float32(30), [(30, 0)]),
        (" −7.5° ", [(352.5, 0)]),
        ("350..10", [(350, 20)]),
        ("-10 .. 10", [(350, 20)]),
        ((10, 350), [(10, 340)]),
        ("0..360", [(0, 360)]),
        ([0, 90, 360], [(0, 0), (90, 0)]),
        (np.array([0, 90]), [(0, 0), (90, 0)]),
        (["350..10", 90], [(350, 20), (90, 0)]),
    ],
)
def test_directions_as_people_write_them(given_as, meant):
    assert [(sector.start, sector.width) for sector in as_sectors(given_as)] == meant


@pytest.mark.parametrize("bad", ["", "left", "1,5", "1...5", "1..2..3", "nan", "0..inf", float("nan"), [], None])
def test_anything_else_is_refused(bad):
    with pytest.raises(InputError, match="direction"):
        as_sectors(bad)


def test_a_sector_wraps_through_zero():
    sector = Sector.between(350, 10)
    assert sector.azimuths(10).tolist() == [350, 0, 10]
    assert sector.distance([5, 340, 180]).tolist() == [0, 10, 170]
    assert str(sector) == "350..10"


@settings(derandomize=True, deadline=None, database=None)
@given(st.text("0123456789.-−°e naif,", max_size=12))
def test_any_text_gives_a_sector_or_our_error(text):
    try:
        (sector,) = as_sectors(text)
    except InputError:
        return
    assert 0 <= sector.start < 360
    assert 0 <= sector.width <= 360
