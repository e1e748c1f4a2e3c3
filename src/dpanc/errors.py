"""The one family of errors. Each message is one line that names the cause and the remedy."""

from importlib import import_module
from types import ModuleType


class DpancError(Exception):
    """The root of every error that dpanc raises on purpose."""


class InputError(DpancError, ValueError):
    """An argument, array or setting cannot be used."""


class FileError(DpancError):
    """A file cannot be read or written, or does not hold what it should."""


class DeviceError(InputError):
    """A device is described wrongly, or does not fit what it is used with."""


class MissingExtraError(DpancError, ImportError):
    """An optional dependency is not installed."""


def import_extra(module: str, *, extra: str) -> ModuleType:
    """Import an optional dependency, or name the command that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as missing:
        raise MissingExtraError(
            f"this needs {missing.name}: run  pip install '.[{extra}]'  in your dpanc checkout"
        ) from missing
