"""Recipes: every setting of a training run, as a TOML file that changes some keys of a built-in one."""

from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, Field

from dpanc.errors import FileError
from dpanc.formats.files import PathLike, read_text
from dpanc.formats.settings import Settings, check_settings, parse_toml, suggestion

BUILT_IN = ("default", "paper", "paper-hearpiece")
FORMAT_VERSION = 1
MAX_STEPS = 10**9


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if not -100 <= ends[0] <= ends[1] <= 100:
        raise ValueError("give the lower end first, and both within ±100 dB")
    return ends


Share: TypeAlias = Annotated[float, Field(ge=0, le=1)]
Amount: TypeAlias = Annotated[float, Field(ge=0, le=1e6)]
DecibelRange: TypeAlias = Annotated[tuple[float, float], AfterValidator(_rising)]


class SoundMix(Settings):
    """How often each kind of sound is drawn, in any unit."""

    gaussian: Amount = 0
    coloured: Amount = 0
    machine: Amount = 0
    signal: Amount = 0
    recorded: Amount = 0


def _not_empty(mix: SoundMix) -> SoundMix:
    if not any(mix.model_dump().values()):
        raise ValueError("give some kind of sound a share, as in { gaussian = 1 }")
    return mix


class SceneSettings(Settings):
    desired: Annotated[SoundMix, AfterValidator(_not_empty)]
    noise: Annotated[SoundMix, AfterValidator(_not_empty)]
    recolour_share: Share
    snr: DecibelRange
    quiet_share: Share
    quiet_snr: DecibelRange
    second_noise_share: Share
    reverberant_share: Share
    separation: Annotated[float, Field(ge=0, le=180)]
    measured_azimuths: bool
    sensor_snr: Annotated[float, Field(ge=0, le=100)]
    short_share: Annotated[float, Field(ge=0, lt=1)]
    short_seconds: Annotated[float, Field(ge=0.064, le=0.5)]


class NetworkSettings(Settings):
    factory: str
    options: dict[str, Any]
    tie_time: bool
    mixed_precision: bool


class LossSettings(Settings):
    factory: str
    logarithm: bool
    desired_guard: Amount
    boost: Amount
    effort: Amount


class OptimiserSettings(Settings):
    name: Literal["adamw", "soap"]
    learning_rate: Annotated[float, Field(gt=0, le=1e6)]
    schedule: Literal["cosine", "linear"]
    warmup_steps: Annotated[int, Field(ge=0, le=MAX_STEPS)]
    weight_decay: Amount
    clip: Annotated[float, Field(gt=0)]


class Recipe(Settings):
    """docs/training.md explains each key."""

    name: str
    seed: Annotated[int, Field(ge=0, lt=2**63)]
    steps: Annotated[int, Field(ge=1, le=MAX_STEPS)]
    batch: Annotated[int, Field(ge=2, le=4096)]
    epoch_steps: Annotated[int, Field(ge=1, le=MAX_STEPS)]
    validation_scenes: Annotated[int, Field(ge=2, le=65_536)]
    scenes: SceneSettings
    network: NetworkSettings
    loss: LossSettings
    optimiser: OptimiserSettings


def load_recipe(source: PathLike = "default", **changes: Any) -> Recipe:
    """A built-in recipe by name, or a TOML file. `changes` replace top-level keys, or some keys of a table."""
    return check_settings(_merged(_values(source), changes), Recipe, f"recipe {source}")


def _values(source: PathLike) -> dict[str, Any]:
    path = Path(__file__).parent / "recipes" / f"{source}.toml" if source in BUILT_IN else Path(source)
    if not path.suffix and not path.exists():
        raise FileError(f"there is no recipe {str(source)!r}: {suggestion(str(source), list(BUILT_IN))}")
    values = {"name": path.stem} | parse_toml(read_text(path), str(source))
    if (version := values.pop("version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise FileError(f"{source} has format version {version!r}, not {FORMAT_VERSION}: upgrade dpanc")
    if source == "default":
        return values
    if (base := values.pop("base", "default")) not in BUILT_IN:
        raise FileError(f"{source}: there is no base {base!r}: {suggestion(str(base), list(BUILT_IN))}")
    return _merged(_values(base), values)


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Tables merge key by key; what they hold, such as a mix of sounds, is replaced whole."""
    merged = base | changes
    for table, keys in changes.items():
        if isinstance(keys, dict) and isinstance(base.get(table), dict):
            merged[table] = base[table] | keys
            if table == "network" and "factory" in keys:  # the base's options were for another network
                merged[table]["options"] = keys.get("options", {})
    return merged
