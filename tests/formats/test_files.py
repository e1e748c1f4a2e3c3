import pytest

from dpanc.errors import FileError
from dpanc.formats.files import read_text, refuse_overwrite, written_whole


def test_an_interrupted_write_leaves_the_old_file_and_no_scraps(tmp_path):
    (path := tmp_path / "kept.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), written_whole(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [(found.name, found.read_text()) for found in tmp_path.iterdir()] == [("kept.txt", "old")]


def test_a_folder_is_not_replaced(tmp_path):
    with pytest.raises(FileError, match="not an ordinary file"), written_whole(tmp_path):
        pass


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_an_input_is_recognised_under_another_name(tmp_path, link):
    (original := tmp_path / "in.wav").touch()
    getattr(tmp_path / "out.wav", link)(original)
    refuse_overwrite(tmp_path / "other.wav", original)
    with pytest.raises(FileError, match="would overwrite"):
        refuse_overwrite(tmp_path / "out.wav", original)


def test_text_is_utf8_with_or_without_a_mark(tmp_path):
    (path := tmp_path / "notes.txt").write_text("30°", encoding="utf-8-sig")
    assert read_text(path) == "30°"
    with pytest.raises(FileError, match="over the limit"):
        read_text(path, limit=2)
    path.write_text("30°", encoding="utf-16")
    with pytest.raises(FileError, match="save it again as UTF-8"):
        read_text(path)
