"""The keys of a device file."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, AliasChoices, Field, field_validator, model_validator

from dpanc.device.core import MAX_FILTER_LENGTH, SAMPLE_RATES, Unit
from dpanc.formats.settings import Settings
from dpanc.formats.tables import DecimalMark

FORMAT_VERSION = 1
LONGEST_DELAY = 0.05
UNANSWERED = "?"


def _in_seconds(delay: float) -> float:
    if abs(delay) > LONGEST_DELAY:
        raise ValueError(f"{delay:g} is over the limit of {LONGEST_DELAY} s: write seconds, as in 125e-6 for 125 µs")
    return delay


Offset: TypeAlias = Annotated[float, AfterValidator(_in_seconds)]
Delay: TypeAlias = Annotated[Offset, Field(ge=0)]
Positive: TypeAlias = Annotated[float, Field(gt=0)]
Index: TypeAlias = Annotated[int, Field(ge=0, lt=1 << 31)]
Axis: TypeAlias = Literal["direction", "fit", "channel", "tap"]


class _Drafted(Settings):
    """A table in which `dpanc device init` may have left questions."""

    @field_validator("*", mode="before")
    @classmethod
    def _answered(cls, value: Any) -> Any:
        if value == UNANSWERED:
            raise ValueError(f'this is still open: put your answer in place of "{UNANSWERED}"')
        return value


class Source(_Drafted):
    """Impulse responses in files. Text in `sample_rate` or `names` is the name of a variable there."""

    file: str | Annotated[list[str], Field(min_length=1)] | None = None
    variable: str | None = None
    axes: list[Axis] | None = None
    sample_rate: Positive | str | None = None
    names: list[str] | str | None = None
    decimal: DecimalMark | None = None
    rows: Annotated[list[Index], Field(min_length=1)] | None = None
    channels: Index | str | Annotated[list[Index | str], Field(min_length=1)] | None = Field(
        default=None, validation_alias=AliasChoices("channels", "channel")
    )
    delay: Offset | list[Offset] = 0.0
    scale: float | list[float] = 1.0
    duration: Positive | None = None


class DirectionalSource(Source):
    """Responses from several directions."""

    azimuths: list[float] | str | None = None
    clockwise: bool = False
    radians: bool | None = None
    elevation: Annotated[float, Field(ge=-90, le=90)] = 0.0
    distance: Positive | None = None


class LoudspeakerSource(Source):
    """Responses from the device's loudspeaker: in files, or written out as `taps`."""

    taps: list[float] | list[list[float]] | None = None


class SecondarySource(LoudspeakerSource):
    """One or more fits, or a `distance` through free air."""

    distance: Annotated[float, Field(ge=0, le=5)] | None = None
    minimum_phase: bool = False

    @model_validator(mode="after")
    def _one_origin(self) -> "SecondarySource":
        if sum(origin is not None for origin in (self.file, self.taps, self.distance)) != 1:
            raise ValueError("give exactly one of file, taps and distance")
        return self


class Geometry(_Drafted):
    """Microphones in free air. Text in `positions` is the path of a table."""

    positions: list[list[float]] | str
    unit: Unit | None = None
    error_position: Annotated[list[float], Field(min_length=2, max_length=3)] | None = None
    speed_of_sound: float = 343.0
    decimal: DecimalMark | None = None


class DeviceFile(Settings):
    """The whole file."""

    name: str | None = None
    sample_rate: Annotated[float, Field(ge=SAMPLE_RATES[0], le=SAMPLE_RATES[1])]
    band: tuple[float, float] | None = None
    filter_length: Annotated[int, Field(ge=1, le=MAX_FILTER_LENGTH)] | None = None
    gain_limit: float | None = None
    latency: Delay = 0.0
    channel_delays: list[Delay] | None = None
    channel_names: list[str] | None = None
    geometry: Geometry | None = None
    responses: DirectionalSource | None = None
    references: DirectionalSource | list[DirectionalSource] | None = None
    error: DirectionalSource | None = None
    secondary: SecondarySource | list[SecondarySource] | None = None
    feedback: LoudspeakerSource | list[LoudspeakerSource] | None = None

    @model_validator(mode="after")
    def _one_field(self) -> "DeviceFile":
        if self.geometry and (self.responses or self.references or self.error):
            raise ValueError("it has both [geometry] and measured responses: keep one of the two")
        if not self.geometry and not (self.references and self.error):
            raise ValueError("it describes no microphones: add [geometry], or both [references] and [error]")
        return self

    def directional_sources(self) -> list[DirectionalSource]:
        """The references and then the error microphone, each with the keys of [responses] that it does not set."""
        tables = [*listed(self.references), self.error] if self.error else []
        shared = self.responses or DirectionalSource()
        return [shared.model_copy(update=table.model_dump(exclude_unset=True)) for table in tables]


def listed(value: Any) -> list[Any]:
    """A key that takes one item or several, as a list."""
    return value if isinstance(value, list) else [] if value is None else [value]
