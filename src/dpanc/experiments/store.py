"""Finished cases on disk, so that a run resumes."""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from dpanc.errors import FileError

FILE_NAME = "finished-cases.sqlite"
FORMAT_VERSION = 1

Row: TypeAlias = dict[str, Any]


class Store:
    """Rows by run and case. A run is one method in one setting."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._passing: set[str] = set()

    def rows(self, run: str, *, lasting: bool) -> dict[str, Row]:
        """A run's rows, by case. Unless it is `lasting`, the run is forgotten once the whole job has finished."""
        if not lasting:
            self._passing.add(run)
        found = self._database.execute("SELECT name, row, checksum FROM finished WHERE run = ?", [run])
        return {name: json.loads(row) for name, row, checksum in found if checksum == _checksum(run, name, row)}

    def add(self, rows: Iterable[tuple[str, str, Row]]) -> None:
        """Keep (run, case, row) triples, all or none."""
        with self._database:
            texts = ((run, name, json.dumps(row)) for run, name, row in rows)
            values = ((*text, _checksum(*text)) for text in texts)
            self._database.executemany("INSERT OR REPLACE INTO finished VALUES (?, ?, ?, ?)", values)

    def finish(self) -> None:
        with self._database:
            self._database.executemany("DELETE FROM finished WHERE run = ?", [[run] for run in self._passing])


def _checksum(*cells: object) -> int:
    """A row that has been damaged on disk is worked out again."""
    return zlib.crc32(ascii(cells).encode())


@contextmanager
def open_store(folder: Path | None) -> Iterator[Store]:
    """The store in `folder`, or one in memory."""
    path = ":memory:" if folder is None else folder / FILE_NAME
    try:
        if folder is not None:
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as failure:
        raise FileError(f"cannot make the folder {folder}: {failure.strerror}; choose another place") from failure
    try:
        with closing(sqlite3.connect(path)) as database:
            if database.execute("PRAGMA user_version").fetchone()[0] not in (0, FORMAT_VERSION):
                raise FileError(f"{path} is from another version of dpanc: delete it, or choose another folder")
            database.executescript(
                f"PRAGMA user_version = {FORMAT_VERSION};"
                "CREATE TABLE IF NOT EXISTS finished (run, name, row, checksum, PRIMARY KEY (run, name)) WITHOUT ROWID;"
            )
            store = Store(database)
            yield store
            store.finish()
    except (sqlite3.Error, UnicodeDecodeError) as failure:  # the second, when SQLite quotes a damaged schema
        raise FileError(f"cannot use {path}: {failure}; delete it, or choose another folder") from failure
