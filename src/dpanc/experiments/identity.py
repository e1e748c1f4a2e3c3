"""What stored figures depend on. If any of it changes, they are worked out again."""

import hashlib
import inspect
from collections.abc import Iterable
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path

import dpanc
from dpanc.experiments.cases import Cases
from dpanc.experiments.entrants import Entrant
from dpanc.experiments.measures import Measure, has_stoi
from dpanc.simulation import Recordings


def digest(value: object) -> str:
    """A short name for a value that prints the same in every process."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def of_setting(cases: Cases, measure: Measure) -> str:
    """Covers the device, the clips, how cases are drawn, and what is measured."""
    settings, arrays = cases.device.unpacked()
    device = settings, [hashlib.sha256(array.tobytes()).hexdigest() for array in arrays.values()]
    clips = cases.corpus.clips if isinstance(cases.corpus, Recordings) else ()
    sounds = [(clip, _stamp(clip.path)) for clip in clips]
    return digest((device, sounds, cases.snr, cases.seed, cases.seconds, measure.__name__, has_stoi()))


def of_entrant(entrant: Entrant) -> str:
    """Covers its options, its model, all of dpanc's code, and the Python files in the folder of a user's method."""
    method, model = entrant.resolved(), entrant.model
    options = repr(method) if is_dataclass(method) else ""
    files = [model.path] if model else []
    if not entrant.built_in:
        files += _files_beside(entrant)
    return digest((entrant.label, entrant.weight, options, _contents(files), _package()))


@cache
def _package() -> list[str]:
    return _contents(sorted(Path(dpanc.__file__).parent.rglob("*.py")))


def _files_beside(entrant: Entrant) -> list[Path]:
    try:
        return sorted(Path(inspect.getfile(entrant.definition)).parent.glob("*.py"))
    except (OSError, TypeError):  # typed at a prompt, or compiled
        return []


def _contents(paths: Iterable[Path]) -> list[str]:
    return [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths if path.is_file()]


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):  # the corpus names such a clip, and skips it
        return None
    return status.st_size, status.st_mtime_ns
