"""Finding the clips in a folder: public data sets as they unpack, or any audio files. No audio is read."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

from dpanc.errors import FileError
from dpanc.formats.files import read_text

GROUPS = ("noise", "alarm", "horn", "siren", "speech")
MANIFEST = "manifest.csv"
_AUDIO = (".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".w64", ".rf64", ".caf")

# UrbanSound8K and ESC-50 classes that are not plain noise.
_CLASS_GROUPS: Mapping[str, str] = MappingProxyType({"car_horn": "horn", "siren": "siren", "clock_alarm": "alarm"})
# In order: in FSD50K's ontology Alarm is also a parent of the first two.
_FSD50K_GROUPS = (
    ("Siren", "siren"),
    ("Vehicle_horn_and_car_horn_and_honking", "horn"),
    ("Alarm", "alarm"),
    ("Speech", "speech"),
)
# File names that tell where a clip was cut from, wherever the file has been copied to.
_ORIGINS = (
    (re.compile(r"(?:^|_)\d-(\d+)-[A-Z]-\d+$"), "freesound"),  # ESC-50
    (re.compile(r"(?:^|_)(\d+)-\d-\d+-\d+$"), "freesound"),  # UrbanSound8K
    (re.compile(r"(?:^|_)(\d+)-\d+-\d{4}$"), "librispeech"),  # the reader, so that no voice is in two splits
    (re.compile(r"^(\d+)(?:__.*)?$"), "freesound"),  # FSD50K, and downloads from Freesound
)


@dataclass(frozen=True)
class Clip:
    """An audio file, its `group` (one of GROUPS) and class `label`, and the source `recording` that it was cut from."""

    path: Path
    group: str
    label: str
    recording: str
    licence: str = ""


def find_clips(folder: Path) -> Iterator[Clip]:
    """Every clip below `folder`, in a fixed order."""
    if not folder.is_dir():
        raise FileError(f"{folder} is not a folder: give the folder that holds the recordings")
    visited = set()
    for here, subfolders, names in os.walk(folder, followlinks=True):
        place = Path(here)
        readers = [read for marker, read in _TABLES if (place / marker).is_file()]
        again = place.resolve() in visited  # a link may lead back up
        visited.add(place.resolve())
        subfolders[:] = [] if readers or again else sorted(name for name in subfolders if _visible(name))
        if again:
            continue
        if readers:
            yield from readers[0](place)
            continue
        trail = (folder.resolve().name, *place.relative_to(folder).parts)
        yield from (
            _plain_clip(place / name, trail)
            for name in sorted(names)
            if _visible(name) and name.lower().endswith(_AUDIO)
        )


def _visible(name: str) -> bool:
    return not name.startswith((".", "__MACOSX"))


def _recording(path: Path) -> str:
    for pattern, site in _ORIGINS:
        if found := pattern.search(path.stem):
            return f"{site}:{found[1]}"
    return f"file:{path.stem}"


def _plain_clip(path: Path, trail: tuple[str, ...]) -> Clip:
    """The innermost folder named for a group gives the group, and the file's own folder the label."""
    recording = _recording(path)
    if path.stem.split("-")[:-1] == list(path.parts[-3:-1]) and path.suffix == ".flac":  # LibriSpeech: reader/chapter/
        return Clip(path, "speech", "speech", recording, "CC BY 4.0")
    names = (name.lower().removesuffix("s") for name in reversed(trail))
    group = next((_CLASS_GROUPS.get(name, name) for name in names if name in GROUPS or name in _CLASS_GROUPS), "noise")
    return Clip(path, group, trail[-1], recording)


def _rows(table: Path, *needed: str) -> Iterator[dict[str, str]]:
    """The rows of a CSV file by column name. The first line that has the `needed` names is the header."""
    lines = read_text(table).splitlines(keepends=True)
    try:
        for skipped, line in enumerate(lines[:20], 1):
            for delimiter in ",;\t":
                header = [_column(name) for name in next(csv.reader([line], delimiter=delimiter))]
                if set(needed) <= set(header):
                    for cells in csv.reader(io.StringIO("".join(lines[skipped:])), delimiter=delimiter):
                        row = dict.fromkeys(header, "") | dict(zip(header, map(str.strip, cells), strict=False))
                        if row[needed[0]]:
                            yield row
                    return
    except csv.Error as failure:
        raise FileError(f"{table} is not a CSV table ({failure}): save it again as one") from failure
    raise FileError(f"{table} needs a header line with the column(s) {', '.join(needed)}")


def _column(name: str) -> str:
    """`Recording ID` is recording_id: if that went unseen, one recording could land in two splits."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _urbansound8k(root: Path) -> Iterator[Clip]:
    for row in _rows(root / "metadata/UrbanSound8K.csv", "slice_file_name", "fsid", "fold", "class"):
        path = root / f"audio/fold{row['fold']}/{row['slice_file_name']}"
        group = _CLASS_GROUPS.get(row["class"], "noise")
        yield Clip(path, group, row["class"], f"freesound:{row['fsid']}", "CC BY-NC 3.0")


def _esc50(root: Path) -> Iterator[Clip]:
    for row in _rows(root / "meta/esc50.csv", "filename", "category", "esc10", "src_file"):
        licence = "CC BY 3.0" if row["esc10"].lower() == "true" else "CC BY-NC 3.0"
        group = _CLASS_GROUPS.get(row["category"], "noise")
        yield Clip(root / "audio" / row["filename"], group, row["category"], f"freesound:{row['src_file']}", licence)


def _fsd50k(root: Path) -> Iterator[Clip]:
    for half in ("dev", "eval"):
        table, audio = root / f"FSD50K.ground_truth/{half}.csv", root / f"FSD50K.{half}_audio"
        # The halves are separate downloads, and the tables of both come with either.
        for row in _rows(table, "fname", "labels") if table.is_file() and audio.is_dir() else ():
            labels = row["labels"].split(",")
            group = next((group for label, group in _FSD50K_GROUPS if label in labels), "noise")
            yield Clip(audio / f"{row['fname']}.wav", group, labels[0].lower(), f"freesound:{row['fname']}")


def _manifest(root: Path) -> Iterator[Clip]:
    for row in _rows(root / MANIFEST, "file"):
        name = Path(row["file"].replace("\\", "/"))
        plain = _plain_clip(root / name, (root.resolve().name, *name.parent.parts))
        group = row.get("kind", "").lower() or plain.group
        if group not in GROUPS:
            raise FileError(f"{root / MANIFEST} gives {name} the kind {group!r}: use one of {', '.join(GROUPS)}")
        recording, licence = row.get("recording_id") or plain.recording, row.get("licence") or row.get("license")
        yield Clip(plain.path, group, row.get("class") or plain.label, recording, licence or plain.licence)


_TABLES: tuple[tuple[str, Callable[[Path], Iterator[Clip]]], ...] = (
    (MANIFEST, _manifest),
    ("metadata/UrbanSound8K.csv", _urbansound8k),
    ("meta/esc50.csv", _esc50),
    ("FSD50K.ground_truth/dev.csv", _fsd50k),
    ("FSD50K.ground_truth/eval.csv", _fsd50k),
)
