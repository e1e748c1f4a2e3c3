"""A shoebox room. pyroomacoustics finds the image sources, and each is placed in time to a fraction of a sample."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft

from dpanc.device import Device, FreeField
from dpanc.dsp.arrays import Array
from dpanc.errors import InputError, import_extra
from dpanc.simulation.render import responses
from dpanc.simulation.sound import gate

MAX_ORDER = 150
MAX_RT60 = 5.0
MAX_SIDE = 100.0
RINGING = 32  # samples by which a band-limited impulse spreads each way
_SPEED_OF_SOUND = 343.0
_OVERSAMPLING = 16  # splitting an impulse between two points of such a grid is good to −60 dB
_BEARINGS = 24  # directions from which reflections reach a measured device


@dataclass(frozen=True)
class Room:
    """`size` in metres along x (ahead), y (left) and z (up), and `rt60` in seconds by Sabine's formula.

    `position` is that of the error microphone. By default it is a little off the centre, whose echoes coincide.
    """

    size: tuple[float, float, float] = (6.0, 5.0, 3.0)
    rt60: float = 0.3
    position: tuple[float, float, float] | None = None

    def __post_init__(self) -> None:
        if len(self.size) != 3 or not all(1 <= side <= MAX_SIDE for side in self.size):
            raise InputError(f"a room's size is three lengths of 1 to {MAX_SIDE:g} metres, not {self.size}")
        if self.position is not None and (len(self.position) != 3 or not self._holds(np.array(self.position))):
            raise InputError(f"the position {self.position} must be three coordinates within the room, {self.size} m")
        driest = self._sabine_seconds
        livest = min(driest / (1 - 1e-6 ** (1 / MAX_ORDER)), MAX_RT60)
        if not driest < self.rt60 <= livest:
            raise InputError(
                f"a room of {self.size} m can be simulated with an rt60 of {math.ceil(100 * driest) / 100:g} to "
                f"{math.floor(100 * livest) / 100:g} s, not {self.rt60:g}: change one of the two"
            )

    @property
    def listener(self) -> Array:
        """(3,) metres."""
        return np.array(self.size) * (0.52, 0.47, 0.45) if self.position is None else np.array(self.position, float)

    @property
    def absorption(self) -> float:
        """The share of energy that a wall takes."""
        return self._sabine_seconds / self.rt60

    @property
    def order(self) -> int:
        """The number of reflections after which a sound is 60 dB down."""
        return math.ceil(math.log(1e-6) / math.log1p(-self.absorption))

    def place(self, azimuths: Array, distance: float) -> Array:
        """(A, 3) positions of sources at the listener's height."""
        angles = np.deg2rad(azimuths)
        places = self.listener + distance * np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=-1)
        for azimuth, place in zip(azimuths, places, strict=True):
            if not self._holds(place):
                raise InputError(
                    f"a source {distance:g} m away at {azimuth % 360:g}° is outside the room: "
                    "lessen its distance, or enlarge the room"
                )
        return np.asarray(places)

    def require_device(self, device: Device) -> None:
        """Refuse a device whose microphones reach through a wall."""
        if isinstance(device.field, FreeField) and not self._holds(self.listener + device.field.positions):
            raise InputError("a microphone is outside the room: move the position away from the walls")

    def reflections(self, device: Device, azimuth: float, distance: float, *, lead: int, tail: int) -> Array:
        """(K + 1, lead + tail) impulse responses without the direct sound, which would reach the ear at sample `lead`.

        They are scaled as `Device.responses` is. A measured device hears each reflection as if it came along the
        horizontal, from the nearest of 24 directions.
        """
        field, rate = device.field, device.sample_rate
        metres_per_sample = (field.speed_of_sound if isinstance(field, FreeField) else _SPEED_OF_SOUND) / rate
        images, strengths = self._images(azimuth, distance)
        ranges = np.sqrt(np.einsum("dn,dn->n", images, images))
        heard = ranges <= distance + self.rt60 * rate * metres_per_sample
        images, strengths, ranges = images[:, heard], distance * strengths[heard], ranges[heard]
        n_fft = fft.next_fast_len(lead + tail, real=True)
        frequencies = fft.rfftfreq(n_fft, 1 / rate)

        def arrivals(metres: Array, amplitudes: Array) -> Array:
            return _impulses(lead + (metres - distance) / metres_per_sample, amplitudes / metres, n_fft)

        if isinstance(field, FreeField):
            microphones = np.vstack([field.positions, np.zeros(3)])
            spectra = np.stack(
                [arrivals(np.sqrt(ranges**2 - 2 * at @ images + at @ at), strengths) for at in microphones]
            )
        else:
            step = 360 / _BEARINGS
            bearings = np.rint(np.rad2deg(np.arctan2(images[1], images[0])) / step) % _BEARINGS
            spectra = np.zeros((device.channels + 1, len(frequencies)), np.complex64)
            for bearing in np.unique(bearings):
                along = bearings == bearing
                spectra += responses(device, bearing * step, frequencies) * arrivals(ranges[along], strengths[along])
        return np.asarray(fft.irfft(spectra * gate(frequencies, -rate, rate / 2, rate / 20), n_fft)[:, : lead + tail])

    def _images(self, azimuth: float, distance: float) -> tuple[Array, Array]:
        """(3, N) metres from the listener, and (N,) amplitudes left after the walls."""
        pra = import_extra("pyroomacoustics", extra="rooms")
        box = pra.ShoeBox(self.size, materials=pra.Material(self.absorption), max_order=self.order)
        box.add_source(self.place(np.array([azimuth]), distance)[0])
        box.add_microphone(self.listener)
        box.image_source_model()
        source = box.sources[0]
        reflected = source.orders > 0
        return source.images[:, reflected] - self.listener[:, None], source.damping[0, reflected]

    def _holds(self, places: Array) -> bool:
        return bool(np.all((places > 0.001) & (places < np.subtract(self.size, 0.001))))

    @property
    def _sabine_seconds(self) -> float:
        """The reverberation time if the walls took everything."""
        x, y, z = self.size
        return 12 * math.log(10) / _SPEED_OF_SOUND * x * y * z / (x * y + y * z + z * x)


def _impulses(delays: Array, amplitudes: Array, n_fft: int) -> Array:
    """Σ a exp(−j 2π k d / n_fft) for each bin k, from (N,) fractional delays d and amplitudes a."""
    size = n_fft * _OVERSAMPLING
    position = delays * _OVERSAMPLING
    whole = position.astype(np.intp)
    later = amplitudes * (position - whole)
    grid = np.bincount(whole, amplitudes - later, size) + np.bincount(whole + 1, later, size)
    bins = np.arange(n_fft // 2 + 1, dtype=np.float32)
    return np.asarray(fft.rfft(grid.astype(np.float32))[: len(bins)] / np.sinc(bins / size) ** 2)
