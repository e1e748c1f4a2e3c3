"""A bank of causal FIR filters, with what it was made for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dpanc.device import Device
from dpanc.directions import Keep, Sector
from dpanc.dsp.arrays import Array, frozen_array, require_channels
from dpanc.errors import DeviceError
from dpanc.formats.archive import read_archive, write_archive
from dpanc.formats.files import PathLike
from dpanc.metrics import Scores, predict
from dpanc.objective import SceneEstimate

FORMAT = "dpanc bank"
FORMAT_VERSION = 1
_SCENE_ARRAYS = ("frequencies", "noise", "desired")


@dataclass(frozen=True, eq=False, repr=False)
class FilterBank:
    """The drive is y = Σ_k w_k * x_k, and the ear hears e = d + g * y: the taps already carry the minus sign.

    Attributes:
        taps: (K, L) at the device's rate, read-only.
        keep: the directions whose sound stays.
        weight: λ, or None for a method that has none.
        scene: what the method found, if it estimates the scene.
        notes: what the user should know, such as a dead channel.
    """

    taps: Array
    device: Device
    keep: Keep = ()
    method: str = "custom"
    weight: float | None = None
    scene: SceneEstimate | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "taps", frozen_array(self.taps, "taps", dimensions=(2,)))
        require_channels(self.taps, self.device.channels, "taps")
        if not self.taps.size:
            raise DeviceError("a bank needs at least one tap for each channel")

    @property
    def sample_rate(self) -> int:
        return self.device.sample_rate

    @cached_property
    def expected(self) -> Scores | None:
        """The metrics predicted for the scene that was found."""
        return None if self.scene is None else predict(self.taps, self.device, self.scene).scores()

    def require_fits(self, device: Device) -> None:
        """A bank fits a device when their rates and channel counts agree."""
        if (device.sample_rate, device.channels) != (self.sample_rate, self.device.channels):
            raise DeviceError(f"the bank was made for {self.device!r}, not {device!r}: design one for that device")

    def save(self, path: PathLike) -> None:
        """Write one .npz file that holds the device too."""
        settings, device_arrays = self.device.unpacked()
        arrays = {"taps": self.taps} | {f"device.{name}": array for name, array in device_arrays.items()}
        if self.scene is not None:
            arrays |= {f"scene.{name}": getattr(self.scene, name) for name in _SCENE_ARRAYS}
        header = {
            "device": settings,
            "keep": [[sector.start, sector.width] for sector in self.keep],
            "method": self.method,
            "weight": self.weight,
            "noise_directions": self.scene.noise_directions if self.scene else [],
            "notes": self.notes,
        }
        write_archive(path, FORMAT, FORMAT_VERSION, header, arrays)

    @classmethod
    def load(cls, path: PathLike) -> "FilterBank":
        """Read a file that `save` wrote."""
        with read_archive(path, FORMAT, FORMAT_VERSION) as (header, arrays):
            parts = {name.removeprefix("device."): arrays[name] for name in arrays if name.startswith("device.")}
            device = Device.repacked(header["device"], parts)
            scene = None
            if "scene.noise" in arrays:
                frequencies, noise, desired = (arrays[f"scene.{name}"] for name in _SCENE_ARRAYS)
                if not noise.shape == desired.shape == (len(frequencies), device.channels + 1, device.channels + 1):
                    raise DeviceError("the scene does not fit the device")
                if not (np.isfinite(noise).all() and np.isfinite(desired).all() and len(frequencies)):
                    raise DeviceError("the scene is not finite")
                frequencies = frozen_array(frequencies, "frequencies", dimensions=(1,))
                scene = SceneEstimate(frequencies, noise, desired, tuple(map(float, header["noise_directions"])))
            keep = tuple(Sector(start, width) for start, width in header["keep"])
            weight = None if header["weight"] is None else float(header["weight"])
            notes = tuple(map(str, header["notes"]))
            return cls(arrays["taps"], device, keep, str(header["method"]), weight, scene, notes)

    def __repr__(self) -> str:
        kept = ", ".join(map(str, self.keep)) or "nothing"
        return f"<FilterBank {self.taps.shape} by {self.method} for {self.device.name!r}, keeping {kept}>"
