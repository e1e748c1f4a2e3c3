import random

import numpy as np
import pytest

from dpanc.device.positions import read_positions
from dpanc.errors import DpancError
from dpanc.formats.tables import read_table

POSITIONS = [[0.2, 0], [-0.1, 0.175], [-0.1, -0.175]]
SAVED_POSITIONS = [
    "0.2 0\n-0.1 0.175\n-0.1 -0.175",
    "\ufeffx,y\r\n0.2,0\r\n\r\n-0.1,0.175\r\n,\r\n-0.1,-0.175\r\n",
    "3 microphones on a ring\n2024-05-01\n\nx (m);y (m)\n0,2;0\n-0,1;0,175\n−0,1;−0,175\n;\n",
    "sep=;\nMic;Y;X\nfront;0;0,2\nleft;0,175;-0,1\nright;-0,175;-0,1",
    'n,x,y\n1,"0,2",0\n2,"-0,1","0,175"\n3,"-0,1","-0,175"',
    "# x\ty\n0.2\t0\n% left\n-0.1\t0.175 # moved\n-1e-1\t-.175",
    "mic,x,y\na,0.2,0\nb,-0.1,0.175\nc,-0.1,-0.175\nTotal,0,0\nMean,0,0",
    "0,2 0,0\n-0,1 0,175\n-0,1 -0,175",
    "0.2, 0,\n-0.1, 0.175,\n-0.1, -0.175,",
    "3 microphones on a ring\n0.2 0\n-0.1 0.175\n-0.1 -0.175",
    "Sample rate,8000\nx,y\n0.2,0\n-0.1,0.175\n-0.1,-0.175",
    ",x,y,note\n0,0.2,0,front\n1,-0.1,0.175,\n2,-0.1,-0.175,spare",
]


def saved(tmp_path, text):
    (path := tmp_path / "table.csv").write_bytes(text.encode())
    return path


@pytest.mark.parametrize("text", SAVED_POSITIONS)
def test_positions_as_people_save_them(tmp_path, text):
    assert read_positions(saved(tmp_path, text)).values.tolist() == POSITIONS


@pytest.mark.parametrize("header", ["name,x (mm),y (mm)", "name,x_mm,y_mm", "name,x,y\n,mm,mm", "name,posX [mm],posY"])
def test_the_header_gives_the_unit_and_a_column_the_names(tmp_path, header):
    found = read_positions(saved(tmp_path, f"{header}\nfront,200,0\nback,-200,0"))
    assert (found.values.tolist(), found.unit, found.names) == ([[200, 0], [-200, 0]], "mm", ("front", "back"))


@pytest.mark.parametrize(
    "text",
    [
        "0.5\n-0.25\n0",
        "Secondary path, 8 kHz\ncoefficient\n0,5\n-0,25\n0\n",
        "h\r\n5,0E-01\r\n\r\n-2,5E-01\r\n0,0E+00\r\n",
        '"0,5"\n"-0,25"\n"0"',
        "8 kHz secondary path\n0,5\n-0,25\n0,00",
        "0,5;\n-0,25;\n0;",
        "0.5,\n-0.25,\n0",
    ],
)
def test_one_column_as_people_save_it(tmp_path, text):
    assert read_table(saved(tmp_path, text)).values.tolist() == [[0.5], [-0.25], [0]]


def test_a_comma_in_doubt_is_settled_by_the_user(tmp_path):
    path = saved(tmp_path, "0,5\n1,25")
    with pytest.raises(DpancError, match="'1,25' may be one number or two"):
        read_table(path)
    assert read_table(path, decimal=",").values.tolist() == [[0.5], [1.25]]
    assert read_table(path, decimal=".").values.tolist() == [[0, 5], [1, 25]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.2x,0\n0.1,0.1\n0,0.2", "line 1"),
        ("0.2,\n0.1,0.1\n0,0.2", "line 1"),
        (",0\n0.1,0.1\n0,0.2", "line 1"),
        ("NaN,0\n0.1,0.1\n0,0.2", "line 1"),
        ("#VALUE!,0\n0.1,0.1\n0,0.2", "line 1"),
        ("name,x,y\nfront,about 200,0\nback,-200,0", "line 2"),
        ("44.1 kHz path\n0.5\n0.25", "line 1"),
        ("name,x,y\nfront,200,unknown\nback,-200,0", "line 2"),
        ("#N/A,0\n0.1,0.1", "line 1"),
        ("x,y\n0.2,0\n0.1,0.1\n0", "line 4"),
        ("x,y\n0.2,0\nnan,0.1\n0,1", "line 3"),
        ("0,2;0\n0.1;0", "one decimal mark"),
        ("1,200;0\n-1,200;0", "thousands"),
        ("1,0.2,0\n2,0,0.2", "may be x or a microphone's number"),
        ("azimuth,radius\n0,0.2\n90,0.2", "give x, y and z"),
        ("1,2,3,4,5\n1,2,3,4,5", "a row for each microphone"),
        ("x,y\n", "line 1"),
        ("", "no numbers"),
    ],
)
def test_what_is_in_doubt_is_named_and_never_dropped(tmp_path, text, message):
    with pytest.raises(DpancError, match=message):
        read_positions(saved(tmp_path, text))


def test_any_text_gives_numbers_or_our_error(tmp_path):
    rng, read = random.Random(0), 0
    for _ in range(600):
        letters = list(rng.choice(SAVED_POSITIONS))
        for _ in range(rng.randint(1, 4)):
            letters[rng.randrange(len(letters))] = rng.choice(["", "1e999", *',;\t "\n\r#.-e0x\0é٣'])
        try:
            assert np.isfinite(read_positions(saved(tmp_path, "".join(letters))).values).all()
            read += 1
        except DpancError as failure:
            assert "damaged" not in str(failure), letters
    assert 50 < read < 550
