"""The `Device` class."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from dpanc.device.propagation import FreeField, MeasuredField
from dpanc.dsp.arrays import Array, frozen_array
from dpanc.dsp.spectra import decibels, fractional_octaves, frequency_response
from dpanc.errors import DeviceError
from dpanc.formats.files import PathLike

Unit: TypeAlias = Literal["m", "cm", "mm"]

MAX_CHANNELS = 128
MAX_DIRECTIONS = 3_600
MAX_FILTER_LENGTH = 65_536
SAMPLE_RATES = (1_000, 768_000)
DEFAULT_FILTER_SECONDS = 0.032
DEFAULT_HEADROOM_DB = 20.0
_PER_METRE = MappingProxyType({"m": 1, "cm": 100, "mm": 1000})
_PLAUSIBLE_METRES = 2.5
_FARTHEST_METRES = 100.0


@dataclass(frozen=True, eq=False, repr=False)
class Device:
    """One ear: K reference microphones, a loudspeaker and an error microphone. Immutable, and equal by content.

    Attributes:
        field: how sound from each direction reaches the microphones.
        secondary_paths: (S, G) loudspeaker to error microphone, the usual fit first. S is 0 when none is known.
        feedback_paths: (K, N) loudspeaker to each reference, or None.
        band: the processing band in hertz.
        filter_length: taps for each reference.
        stated_gain_limit: see `gain_limit`; None derives it from the responses.
    """

    field: FreeField | MeasuredField
    sample_rate: int
    secondary_paths: Array
    feedback_paths: Array | None
    band: tuple[float, float]
    filter_length: int
    stated_gain_limit: float | None
    name: str
    channel_names: tuple[str, ...]

    def __post_init__(self) -> None:
        if not 1 <= self.channels <= MAX_CHANNELS:
            raise DeviceError(f"a device has 1 to {MAX_CHANNELS} reference microphones, not {self.channels}")
        if not 0 <= self.band[0] < self.band[1] <= self.sample_rate / 2:
            raise DeviceError(f"the band {self.band} must rise within 0 to {self.sample_rate / 2:g} Hz")
        if not (isinstance(self.filter_length, int) and 1 <= self.filter_length <= MAX_FILTER_LENGTH):
            raise DeviceError(f"the filter length must be 1 to {MAX_FILTER_LENGTH} taps, not {self.filter_length}")
        if not self.secondary_paths.any(axis=1).all():
            raise DeviceError("a secondary path is all zeros: give the loudspeaker's response at the error microphone")
        if self.feedback_paths is not None and len(self.feedback_paths) != self.channels:
            raise DeviceError(f"give one feedback path for each of the {self.channels} references, as (K, taps)")
        if len(self.channel_names) != self.channels:
            raise DeviceError(f"give one name for each of the {self.channels} references")
        if self.stated_gain_limit is not None and not abs(self.stated_gain_limit) <= 200:
            raise DeviceError("the gain limit must be between −200 and 200 dB")

    @classmethod
    def load(cls, source: PathLike) -> "Device":
        """A preset (`"ring6"`), or the path of a device file. Add `@48000` for the same hardware at that rate."""
        from dpanc.device.presets import PRESETS, split_rate

        name, rate = split_rate(source)
        if name in PRESETS:
            return PRESETS[name]() if rate is None else PRESETS[name](sample_rate=rate)
        from dpanc.device.file import load_device

        return load_device(name, rate)

    def save(self, path: PathLike) -> None:
        """Write a device file that `load` reads back."""
        from dpanc.device.saving import save_device

        save_device(self, path)

    @classmethod
    def from_geometry(
        cls,
        positions: ArrayLike,
        *,
        sample_rate: float,
        speed_of_sound: float = 343.0,
        unit: Unit | None = None,
        **settings: Any,
    ) -> "Device":
        """Microphones in free air at `positions`, (K, 2 or 3) metres from the error microphone.

        Positions beyond 2.5 m look like millimetres, and need their `unit`. `settings` are those of `from_field`.
        """
        places = frozen_array(positions, "positions", dimensions=(2,))
        if places.shape[1] not in (2, 3):
            raise DeviceError(f"positions must be (K, 2) or (K, 3), a row for each microphone, not {places.shape}")
        if not 50 <= speed_of_sound <= 10_000:
            raise DeviceError(f"the speed of sound is in metres per second, and cannot be {speed_of_sound:g}")
        places = frozen_array(
            np.pad(_in_metres(places, unit), ((0, 0), (0, 3 - places.shape[1]))), "positions", dimensions=(2,)
        )
        return cls.from_field(FreeField(places, float(speed_of_sound)), sample_rate=sample_rate, **settings)

    @classmethod
    def from_responses(
        cls, azimuths: ArrayLike, *, references: ArrayLike, error: ArrayLike, sample_rate: float, **settings: Any
    ) -> "Device":
        """Measured responses from `azimuths` (A,) to the `references` (A, K, N) and the `error` microphone (A, N).

        `settings` are those of `from_field`.
        """
        angles = frozen_array(azimuths, "azimuths", dimensions=(1,)) % 360 % 360  # twice: −1e-20 % 360 is 360
        to_references = frozen_array(references, "references", dimensions=(3,))
        to_error = frozen_array(error, "error", dimensions=(2,))
        if not len(angles) or to_references.shape[::2] != to_error.shape or len(to_error) != len(angles):
            raise DeviceError(
                f"azimuths {angles.shape}, references {to_references.shape} and error {to_error.shape} "
                "must be (A,), (A, K, N) and (A, N)"
            )
        if len(angles) > MAX_DIRECTIONS:
            raise DeviceError(f"{len(angles)} azimuths are over the limit of {MAX_DIRECTIONS}: give fewer")
        if not to_error.size:
            raise DeviceError("the responses have no taps: give at least one")
        if len(np.unique(angles.round(6) % 360)) < len(angles):
            raise DeviceError("an azimuth appears twice: give one set of responses for each direction")
        order = np.argsort(angles)
        responses = np.concatenate([to_references, to_error[:, None]], axis=1)[order]
        field = MeasuredField(
            frozen_array(angles[order], "azimuths", dimensions=(1,)),
            frozen_array(responses, "responses", dimensions=(3,)),
            whole_rate(sample_rate),
        )
        return cls.from_field(field, sample_rate=sample_rate, **settings)

    @classmethod
    def from_field(
        cls,
        field: FreeField | MeasuredField,
        *,
        sample_rate: float,
        secondary_path: ArrayLike | None = None,
        feedback_paths: ArrayLike | None = None,
        band: Sequence[float] | None = None,
        filter_length: int | None = None,
        gain_limit: float | None = None,
        name: str = "device",
        channel_names: Sequence[str] | None = None,
    ) -> "Device":
        """`secondary_path` is (G,), or (S, G) for several fits. Defaults: 20–2500 Hz, and 32 ms of filter."""
        rate = whole_rate(sample_rate)
        low, high = default_band(rate) if band is None else band
        secondary = np.zeros((0, 1)) if secondary_path is None else secondary_path
        return cls(
            field,
            rate,
            np.atleast_2d(frozen_array(secondary, "secondary_path", dimensions=(1, 2))),
            None if feedback_paths is None else frozen_array(feedback_paths, "feedback_paths", dimensions=(2,)),
            (float(low), float(high)),
            round(DEFAULT_FILTER_SECONDS * rate) if filter_length is None else int(filter_length),
            None if gain_limit is None else float(gain_limit),
            name,
            tuple(channel_names or (f"channel {index}" for index in range(field.channels))),
        )

    @property
    def channels(self) -> int:
        """K, the number of reference microphones."""
        return self.field.channels

    @property
    def secondary_path(self) -> Array:
        """(G,) the secondary path of the usual fit."""
        if not len(self.secondary_paths):
            raise DeviceError(f"device {self.name!r} has no secondary path: add one to design or score filters")
        return np.asarray(self.secondary_paths[0])

    @cached_property
    def gain_limit(self) -> float:
        """The most that the drive may exceed the mean reference level, in dB, in any third-octave of diffuse sound.

        Unless stated, it is 20 dB above the gain that matches the loudspeaker to the sound at the ear, in the octave
        where that gain is highest. A loudspeaker's roll-off raises it by 15 dB at most over the band's mean.
        """
        if self.stated_gain_limit is not None:
            return self.stated_gain_limit
        frequencies = np.linspace(*self.band, 128)
        power = np.mean(np.abs(self.responses(self.field.directions(15), frequencies)) ** 2, axis=0)
        played = power[:-1].mean(axis=0) * np.abs(self.secondary_response(frequencies)) ** 2
        octaves = fractional_octaves(frequencies)[1]
        highest, mean = decibels(octaves @ power[-1], octaves @ played).max(), decibels(power[-1].sum(), played.sum())
        return round(DEFAULT_HEADROOM_DB + float(min(highest, mean + 15)), 1)

    def responses(self, azimuths: ArrayLike, frequencies: Array, *, distance: float | None = None) -> Array:
        """Complex responses (A, K + 1, F) from (A,) degrees at (F,) hertz. The error microphone is last."""
        return self.field.responses(np.atleast_1d(np.asarray(azimuths, dtype=float)), frequencies, distance)

    def secondary_response(self, frequencies: Array) -> Array:
        """(F,) response of the usual secondary path."""
        return frequency_response(self.secondary_path, frequencies, self.sample_rate)

    def with_filter_length(self, taps: int) -> "Device":
        """The same device with another tap budget."""
        return replace(self, filter_length=int(taps))

    def unpacked(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """JSON settings and named arrays, from which `repacked` makes an equal device."""
        settings = {
            "name": self.name,
            "sample_rate": self.sample_rate,
            "band": list(self.band),
            "filter_length": self.filter_length,
            "gain_limit": self.stated_gain_limit,
            "channel_names": list(self.channel_names),
        }
        arrays = {"secondary_path": self.secondary_paths}
        if self.feedback_paths is not None:
            arrays["feedback_paths"] = self.feedback_paths
        if isinstance(self.field, FreeField):
            return settings | {"speed_of_sound": self.field.speed_of_sound}, arrays | {
                "positions": self.field.positions
            }
        responses = self.field.impulse_responses
        arrays |= {"azimuths": self.field.azimuths, "references": responses[:, :-1], "error": responses[:, -1]}
        return settings, arrays

    @classmethod
    def repacked(cls, settings: dict[str, Any], arrays: dict[str, Array]) -> "Device":
        """The inverse of `unpacked`."""
        parts: dict[str, Any] = settings | arrays
        return cls.from_geometry(**parts, unit="m") if "positions" in arrays else cls.from_responses(**parts)

    @cached_property
    def _digest(self) -> bytes:
        settings, arrays = self.unpacked()
        digest = hashlib.sha256(repr((settings, [array.shape for array in arrays.values()])).encode())
        for array in arrays.values():
            digest.update(array.tobytes())
        return digest.digest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __repr__(self) -> str:
        return f"<Device {self.name!r}: {self.channels} references, {self.sample_rate} Hz, {self.filter_length} taps>"


def default_band(sample_rate: int) -> tuple[float, float]:
    """The paper's band, as far as the rate allows."""
    return 20.0, min(2500.0, 0.4 * sample_rate)


def _in_metres(positions: Array, unit: Unit | None) -> Array:
    if unit is not None and unit not in _PER_METRE:
        raise DeviceError(f"there is no unit {unit!r}: choose from {', '.join(_PER_METRE)}")
    farthest = np.abs(positions).max(initial=0)
    if unit is None and farthest > _PLAUSIBLE_METRES:
        raise DeviceError(
            f"the positions reach {farthest:g}, which looks like millimetres or centimetres: "
            'state unit = "mm", "cm" or "m"'
        )
    if farthest / _PER_METRE[unit or "m"] > _FARTHEST_METRES:
        raise DeviceError(f"a microphone is over {_FARTHEST_METRES:g} m away, the limit: check the positions' unit")
    return positions / _PER_METRE[unit or "m"]


def whole_rate(sample_rate: float) -> int:
    """A device's sample rate, checked."""
    lowest, highest = SAMPLE_RATES
    if not (lowest <= sample_rate <= highest and sample_rate == int(sample_rate)):
        raise DeviceError(f"the sample rate must be whole hertz from {lowest} to {highest}, not {sample_rate}")
    return int(sample_rate)
