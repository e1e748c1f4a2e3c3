"""Writing files whole or not at all, and never over an input."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias
from uuid import uuid4

from dpanc.errors import FileError

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def written_whole(path: PathLike) -> Iterator[Path]:
    """Give a scratch path to write to. It replaces `path` only if the block ends without an error."""
    target = Path(path).resolve()
    scratch = target.with_name(f".{uuid4().hex[:12]}{target.suffix}")
    try:
        if target.exists() and not target.is_file():
            raise FileError(f"cannot write {path}: it is not an ordinary file; give a file name")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as failure:
        raise FileError(f"cannot write {path}: {failure.strerror or failure}; choose another place") from failure


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text, whole or not at all."""
    with written_whole(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def read_text(path: PathLike, *, limit: int = 16 << 20) -> str:
    """A UTF-8 text file of at most `limit` bytes."""
    try:
        if Path(path).stat().st_size > limit:
            raise FileError(f"{path} is over the limit of {limit:,} bytes for this kind of file: is it the right one?")
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as failure:
        raise FileError(f"cannot read {path}: {failure.strerror}; check the path") from failure
    except ValueError as failure:
        raise FileError(f"{path} is not UTF-8 text: save it again as UTF-8") from failure


def refuse_overwrite(output: PathLike | None, *others: PathLike | None) -> None:
    """Refuse an output that is one of the command's other files, under any name."""
    if output is None:
        return
    target = Path(output)
    for other in (Path(other) for other in others if other is not None):
        if target.resolve() == other.resolve() or (target.exists() and other.exists() and target.samefile(other)):
            raise FileError(f"writing {output} would overwrite {other}: choose another output path")
