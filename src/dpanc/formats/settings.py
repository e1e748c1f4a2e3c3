"""Settings files: TOML, checked against a strict model, with errors of one line."""

import json
import re
import reprlib
import tomllib
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from dpanc.errors import FileError
from dpanc.formats.files import PathLike, read_text


class Settings(BaseModel):
    """The base of every table in a settings file. It refuses unknown keys, NaN, and text where a number belongs."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, frozen=True, defer_build=True)


Model = TypeVar("Model", bound=Settings)


def read_settings(path: PathLike, model: type[Model], *, version: int = 1) -> Model:
    """Read a TOML file. Its optional `version` key is checked here, so `model` has no such field."""
    values = parse_toml(read_text(path), str(path))
    found = values.pop("version", version)
    if type(found) is not int or found < 1:
        raise FileError(f"{path}: its format version cannot be {reprlib.repr(found)}: write version = {version}")
    if found > version:
        raise FileError(f"{path} has format version {found!r}, and this dpanc reads up to {version}: upgrade dpanc")
    return check_settings(values, model, str(path))


def parse_toml(text: str, origin: str) -> dict[str, Any]:
    """TOML as plain values. `origin` names the text in errors."""
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as failure:
        place = re.search(r"at line (\d+)", str(failure))
        line = text.split("\n")[int(place[1]) - 1].strip() if place else ""
        raise FileError(f"{origin} is not valid TOML: {failure}: {_syntax_remedy(line)}") from failure


def check_settings(values: Mapping[str, Any], model: type[Model], origin: str) -> Model:
    """Plain values as a `model`. They pass through JSON, so that lists may fill tuples and text may fill paths."""
    try:
        return model.model_validate_json(json.dumps(values, default=str))
    except ValidationError as failure:
        raise FileError(f"{origin}: {_explain(failure.errors(), values, model)}") from failure
    except (ValueError, RecursionError) as failure:
        raise FileError(f"{origin} holds a value that is too long or too deeply nested: correct it") from failure


def suggestion(word: str, choices: list[str]) -> str:
    """A remedy for a name that is not among `choices`."""
    lowered = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower()[:100], lowered, n=1):
        return f"did you mean {lowered[close[0]]!r}?"
    return f"choose from {', '.join(choices[:40])}{', …' * (len(choices) > 40)}"


def _syntax_remedy(line: str) -> str:
    if "\\" in line:
        return f"write paths with / or in 'single quotes' in {line[:80]!r}"
    if re.search(r"=\s*-?\d+,\d", line):
        return f"write a decimal point, not a comma, in {line[:80]!r}"
    if re.search("[“”‘’]", line):
        return f'use straight "quotes" in {line[:80]!r}'
    return f"correct {line[:80]!r}" if line else "correct it"


def _explain(errors: list[ErrorDetails], values: Mapping[str, Any], model: type[Settings]) -> str:
    # A misspelled key also shows as a missing one, and a union fails once for each member: take the most telling.
    def rank(error: ErrorDetails) -> tuple[bool, int, bool]:
        return error["type"] == "extra_forbidden", len(_keys(error, values)), not error["type"].endswith("_type")

    error = max(errors[:1000], key=rank)
    keys = _keys(error, values)
    name = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).removeprefix(".")
    if error["type"] == "extra_forbidden":
        return f"unknown key {name!r}: {_unknown_key_remedy(keys, model)}"
    if error["type"] == "missing":
        return f"{name} is missing: add it"
    if error["type"] == "value_error":
        return f"{name}: " * bool(name) + error["msg"].removeprefix("Value error, ")
    wanted = re.sub(r"^\w+ (?=should)", "", error["msg"]).replace("an object", "a table")
    return f"{name or 'the file'} {wanted.replace(' after validation', '')}; it is {reprlib.repr(error['input'])}"


def _keys(error: ErrorDetails, values: Any) -> list[str | int]:
    """The error's place in the file, without the names that pydantic gives to members of unions."""
    keys = []
    for depth, key in enumerate(error["loc"], start=1):
        in_list = isinstance(values, list | tuple) and isinstance(key, int) and key < len(values)
        if in_list or (isinstance(values, Mapping) and key in values):
            keys.append(key)
            values = values[key]
        elif error["type"] == "missing" and depth == len(error["loc"]):
            keys.append(key)
    return keys


def _unknown_key_remedy(keys: list[str | int], root: type[Settings]) -> str:
    *tables, unknown = (key for key in keys if isinstance(key, str))
    models: list[type[BaseModel]] = [root]
    for table in tables:
        fields = [model.model_fields[table] for model in models if table in model.model_fields]
        models = [model for field in fields for model in _models_in(field.annotation)] or models
    if tables and unknown in (*root.model_fields, "version"):
        return "move it to the top of the file, above the first [table]"
    for table, field in root.model_fields.items():
        if any(unknown in model.model_fields for model in _models_in(field.annotation)):
            return f"it belongs under [{table}]"
    names = (field.alias or name for model in models for name, field in model.model_fields.items())
    return suggestion(unknown, list(dict.fromkeys(names)))


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    for argument in get_args(annotation):
        yield from _models_in(argument)
    if not get_args(annotation) and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
