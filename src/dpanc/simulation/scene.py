"""A scene: sources around a device, and the sound that they make with control off."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import fft

from dpanc.device import Device, FreeField
from dpanc.dsp.arrays import Array
from dpanc.errors import InputError
from dpanc.formats.files import PathLike
from dpanc.simulation.hardware import Hardware
from dpanc.simulation.render import balance, energy, passband, sensor_gains
from dpanc.simulation.room import Room
from dpanc.simulation.sound import Tape, noise_frame, shaped_noise
from dpanc.simulation.source import MAX_LEVEL_DB, Source
from dpanc.simulation.specification import as_source
from dpanc.simulation.track import ROOM_DISTANCE, Stage, track

MAX_SECONDS = 86_400.0
MAX_SOURCES = 10_000
MAX_SOURCES_AT_ONCE = 500
MAX_REALIZATIONS = 16
MAX_WHOLE_BYTES = 4 << 30
_HELD_BYTES = 16 << 20  # a scene this small is not rendered a second time once its levels are known
_MAX_CROSSING_SECONDS = 0.1
_FULL_BAND = 0.45  # of the sample rate

Seed: TypeAlias = int | Sequence[int]


@dataclass(frozen=True, eq=False)
class Rendering:
    """One realization. Each part is (K + 1, N) float32: the references, then the error microphone.

    `noise` includes the sensor noise. `direct` is the desired sound without a room's reflections.
    """

    desired: Array
    noise: Array
    direct: Array
    sample_rate: int

    @cached_property
    def mixture(self) -> Array:
        return np.asarray(self.desired + self.noise)

    @property
    def references(self) -> Array:
        """(K, N): what the device hears."""
        return self.mixture[:-1]

    @property
    def error(self) -> Array:
        """(N,): what the error microphone hears with control off."""
        return np.asarray(self.mixture[-1])

    def __len__(self) -> int:
        return int(self.noise.shape[-1])

    def __getitem__(self, samples: slice) -> "Rendering":
        return Rendering(self.desired[:, samples], self.noise[:, samples], self.direct[:, samples], self.sample_rate)


@dataclass(frozen=True, eq=False, init=False)
class Scene:
    """`desired` and `noise` sources around a `device`, for `duration` seconds.

    Attributes:
        device: the device as it is described to a method. `hardware` says how the true one differs.
        snr: dB at the ear of the desired sources over the noise sources, each while any of them sounds.
        sensor_snr: dB by which each channel's own noise is below its mixture. None is no sensor noise.
        level: dBFS RMS at the ear of the louder of the two kinds.
        full_band: whether the sound fills 0.45 of the sample rate, and not just the device's band.
        seed: the default for rendering.
    """

    device: Device
    desired: tuple[Source, ...]
    noise: tuple[Source, ...]
    snr: float
    duration: float
    sensor_snr: float | None
    level: float
    room: Room | None
    hardware: Hardware
    full_band: bool
    seed: Seed
    _stage: Stage = field(init=False, repr=False)

    def __init__(
        self,
        device: Device,
        desired: str | Source | Iterable[str | Source] = (),
        noise: str | Source | Iterable[str | Source] = (),
        *,
        snr: float = -10.0,
        duration: float | None = None,
        sensor_snr: float | None = 30.0,
        level: float = -30.0,
        room: Room | None = None,
        hardware: Hardware | None = None,
        full_band: bool = False,
        seed: Seed = 0,
    ) -> None:
        """Sources are `Source`s or specifications. The default duration is that of the longest file, or else 4 s."""
        desired, noise = (
            tuple(map(as_source, [kind] if isinstance(kind, str | Source) else kind)) for kind in (desired, noise)
        )
        duration = _natural_duration(desired, noise) if duration is None else duration
        hardware = hardware or Hardware()
        if not 1 <= duration * device.sample_rate <= MAX_SECONDS * device.sample_rate:
            raise InputError(f"a scene's duration must be from one sample to {MAX_SECONDS:g} seconds, not {duration:g}")
        band = (device.band[0], max(device.band[1], _FULL_BAND * device.sample_rate)) if full_band else device.band
        stage = Stage(hardware.device or device, room, hardware, band, round(duration * device.sample_rate))
        vars(self).update(device=device, desired=desired, noise=noise, snr=snr, duration=duration, level=level)
        vars(self).update(sensor_snr=sensor_snr, room=room, hardware=hardware, full_band=full_band, seed=seed)
        vars(self).update(_stage=stage)
        self._check()

    @staticmethod
    def load(path: PathLike, device: Device | None = None) -> "Scene":
        """Read a scene file. A `device` stands in for the one that it names."""
        from dpanc.simulation.scene_file import load_scene

        return load_scene(path, device)

    @property
    def sources(self) -> tuple[Source, ...]:
        return self.desired + self.noise

    @property
    def samples(self) -> int:
        return self._stage.samples

    @property
    def band(self) -> tuple[float, float]:
        """The hertz within which there is sound."""
        return self._stage.band

    @cached_property
    def true_device(self) -> Device:
        """The device with the secondary and feedback paths that the hardware really has. Score filters on this."""
        return self.hardware.true_device(self.device)

    def render(self, seed: Seed | None = None) -> Rendering:
        """The whole scene."""
        return self.realizations(seed, count=1)[0]

    def realizations(self, seed: Seed | None = None, *, count: int = 2) -> tuple[Rendering, ...]:
        """Realizations A, B, …: the same sources in the same places, with independent waveforms and sensor noise."""
        parts, channels = 2 + (self.room is not None), self.device.channels + 1
        if 4 * count * parts * channels * self.samples > MAX_WHOLE_BYTES:
            raise InputError(f"{self.duration:g} s of this scene are too much to hold at once: use Scene.blocks")
        chunks = self.chunks(seed, count=count)
        if self.samples == self._stage.chunk:
            return next(chunks)
        whole = np.empty((count, parts, channels, self.samples), np.float32)
        for index, chunk in enumerate(chunks):
            first = index * self._stage.chunk
            for rows, one in zip(whole, chunk, strict=True):
                for row, part in zip(rows, (one.noise, one.desired, one.direct), strict=False):
                    row[:, first : first + len(one)] = part
        return tuple(Rendering(rows[1], rows[0], rows[-1], self.device.sample_rate) for rows in whole)

    def blocks(self, seed: Seed | None = None) -> Iterator[Rendering]:
        """The samples of `render`, a few seconds at a time and in constant memory."""
        return (chunk[0] for chunk in self.chunks(seed, count=1))

    def chunks(self, seed: Seed | None = None, *, count: int) -> Iterator[tuple[Rendering, ...]]:
        """The samples of `realizations`, in the same way. A first pass over the scene measures its levels."""
        if not 1 <= count <= MAX_REALIZATIONS:
            raise InputError(f"a scene has 1 to {MAX_REALIZATIONS} realizations, not {count}")
        try:
            hiss_seed, *seeds = np.random.SeedSequence(self.seed if seed is None else seed).spawn(1 + len(self.sources))
        except (TypeError, ValueError) as failure:
            raise InputError("a seed is a whole number from 0 up, or a list of them") from failure
        stage, rate, kept = self._stage, self.device.sample_rate, len(self.desired)
        shape = (count, self.device.channels + 1)

        def tracks() -> Iterator[Iterator[Array | None]]:
            for index, source in enumerate(self.sources):
                yield track(stage, source, np.random.default_rng(seeds[index]), count=count, direct=index < kept)

        small = 4 * len(self.sources) * math.prod(shape) * self.samples <= _HELD_BYTES
        held = [list(one) for one in tracks()] if small else []
        energies = [
            sum(energy(part[:, 0]).astype(float) for part in one if part is not None) for one in held or tracks()
        ]
        gains, hiss_gains = self._gains(np.array(energies))
        n_fft = noise_frame(stage.chunk)
        band = passband(fft.rfftfreq(n_fft, 1 / rate), stage.band)
        hiss = Tape(shaped_noise(np.random.default_rng(hiss_seed), band, n_fft, shape))
        playing = [iter(one) for one in held or tracks()]
        for first in range(0, self.samples, stage.chunk):
            length = min(stage.chunk, self.samples - first)
            desired = _sum(playing[:kept], gains[:kept], (count, 1 + (self.room is not None), shape[1], length))
            noise = _sum(playing[kept:], gains[kept:], (count, 1, shape[1], length))
            if hiss_gains is not None:
                noise[:, 0] += hiss.read(length) * hiss_gains
            if (alive := self.hardware.alive(self.device, first, length)) is not None:
                desired[..., :-1, :] *= alive
                noise[..., :-1, :] *= alive
            yield tuple(Rendering(one[0], other[0], one[-1], rate) for one, other in zip(desired, noise, strict=True))

    def _gains(self, energies: Array) -> tuple[Array, Array | None]:
        """From (S, count, K + 1) energies: gains for the sources, (S, count), and for unit hiss, (count, K + 1, 1)."""
        for source, at_ear in zip(self.sources, energies[..., -1], strict=True):
            if not np.all((at_ear > 0) & np.isfinite(at_ear)):
                raise InputError(f"{source} makes no sound at the error microphone: check the sound and the device")
        # The energy that each source is to have at the ear, if its level were dBFS.
        wanted = np.array([10 ** (source.level / 10) * self._samples_on([source]) for source in self.sources])
        kept = len(self.desired)
        desired, noise = (
            share.sum() / self._samples_on(kind) if kind else 1.0
            for share, kind in ((wanted[:kept], self.desired), (wanted[kept:], self.noise))
        )
        by_kind = balance(desired, noise, self.snr if self.desired and self.noise else 0.0)
        gains = np.repeat(by_kind, (kept, len(self.noise))) * 10 ** (self.level / 20) * np.sqrt(wanted)
        gains = gains[:, None] / np.sqrt(energies[..., -1])
        if self.sensor_snr is None:
            return gains.astype(np.float32), None
        hiss = sensor_gains((gains[..., None] ** 2 * energies).sum(axis=0), self.samples, self.sensor_snr)
        return gains.astype(np.float32), hiss[..., None].astype(np.float32)

    def _samples_on(self, sources: Sequence[Source]) -> float:
        """For how many samples any of `sources` sounds."""
        seconds = reached = 0.0
        for source in sorted(sources, key=lambda source: source.start):
            stop = max(min(source.stop, self.duration), reached)
            seconds, reached = seconds + stop - max(source.start, reached), stop
        return seconds * self.device.sample_rate

    def _check(self) -> None:
        if not 1 <= len(self.sources) <= MAX_SOURCES:
            raise InputError(
                f"a scene has 1 to {MAX_SOURCES:,} sources, not {len(self.sources):,}: give them as engine@90"
            )
        for name, value in (("snr", self.snr), ("sensor_snr", self.sensor_snr), ("level", self.level)):
            if value is not None and not abs(value) <= MAX_LEVEL_DB:
                raise InputError(f"the scene's {name} must be within ±{MAX_LEVEL_DB:g} dB, not {value:g}")
        self.hardware.require_device(self.device)
        stage = self._stage
        if stage.crossing > _MAX_CROSSING_SECONDS:
            raise InputError("the microphones are tens of metres from the ear: give their positions in metres")
        if self.room:
            self.room.require_device(stage.device)
        field = stage.device.field
        reach = stage.crossing * field.speed_of_sound if isinstance(field, FreeField) else 0.0
        if len(self.sources) > MAX_SOURCES_AT_ONCE:
            starts, stops = np.sort([(source.start, source.stop + 10) for source in self.sources], axis=0).T
            if np.max(np.arange(len(starts)) - np.searchsorted(stops, starts)) >= MAX_SOURCES_AT_ONCE:
                raise InputError(f"at most {MAX_SOURCES_AT_ONCE} sources can sound within 10 s: use fewer")
        for source in self.sources:
            if source.distance and not (self.room or isinstance(field, FreeField)):
                raise InputError(f"{source} has a distance, but measured responses hold only their own: leave it out")
            if source.start * self.device.sample_rate > self.samples - 1:
                raise InputError(f"{source} starts at {source.start:g} s, after the scene ends: lengthen the duration")
            distance = source.distance or (ROOM_DISTANCE if self.room else math.inf)
            if distance <= 1.01 * reach:
                raise InputError(f"{source} is among the microphones: give it a distance beyond {reach:.2f} m")
            if self.room:
                turn = np.clip(source.speed * (min(source.stop, self.duration) - source.start), -360, 360)
                self.room.place(source.azimuth % 360 + np.linspace(0, turn, math.ceil(abs(turn)) + 1), distance)


def _natural_duration(desired: Sequence[Source], noise: Sequence[Source]) -> float:
    """Until the last desired file ends, or else the last noise file."""
    for kind in (desired, noise):
        if ends := [min(source.start + source.sound.seconds, source.stop) for source in kind if source.sound.seconds]:
            return max(ends)
    return 4.0


def _sum(tracks: Sequence[Iterator[Array | None]], gains: Array, shape: tuple[int, ...]) -> Array:
    """The next chunk of each track, scaled and added."""
    parts = map(next, tracks)
    scaled = (part * gain[:, None, None, None] for part, gain in zip(parts, gains, strict=True) if part is not None)
    total: Array | None = next(scaled, None)
    if total is None:
        return np.zeros(shape, np.float32)
    for part in scaled:
        total += part
    return total
