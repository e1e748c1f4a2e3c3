"""One source as the microphones hear it, chunk by chunk and before its level is set.

A chunk is cut from the middle of a longer stretch of the source, filtered by FFT (overlap-save), so delays are exact.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator
from scipy import fft

from dpanc.device import Device, FreeField
from dpanc.dsp.arrays import Array
from dpanc.errors import InputError
from dpanc.simulation.hardware import Hardware
from dpanc.simulation.render import SKIRT_SECONDS, energy, passband, plane_waves, propagate, responses
from dpanc.simulation.room import RINGING, Room
from dpanc.simulation.sound import FADE_SECONDS, Tape, gate
from dpanc.simulation.source import Source

ROOM_DISTANCE = 1.5
_CHUNK_SAMPLES = 1 << 15
_HEAD_SECONDS = 0.0005  # the time that sound is taken to need from a measured device's ear to its farthest microphone
_PHASE_STEP = 0.1  # radians between the frames of a moving source; cross-fading them errs by its square over 8
_ROOM_STEP = 5.0  # degrees between the places whose reflections a moving source cross-fades
_FRAME_BATCH_SAMPLES = 1 << 18
_LEAST_IN_BAND = 1e-6  # of a source's energy; below it, raising its level would only raise rounding errors


@dataclass(frozen=True, eq=False)
class Stage:
    """What the sources of a scene share: the true `device`, and `samples` of sound within `band`."""

    device: Device
    room: Room | None
    hardware: Hardware
    band: tuple[float, float]
    samples: int

    @cached_property
    def crossing(self) -> float:
        """Seconds for sound to go from the ear to the farthest microphone."""
        field = self.device.field
        if isinstance(field, FreeField):
            return float(np.linalg.norm(field.positions, axis=1).max()) / field.speed_of_sound
        return _HEAD_SECONDS

    @cached_property
    def lead(self) -> int:
        """Samples by which a response can come before time zero."""
        seconds = self.crossing + max(map(abs, self.hardware.delays), default=0)
        return math.ceil(seconds * self.device.sample_rate) + RINGING

    @cached_property
    def tail(self) -> int:
        """Samples for which a response can go on after time zero."""
        field = self.device.field
        measured = 0 if isinstance(field, FreeField) else int(field.impulse_responses.shape[-1])
        return self.lead + measured + (math.ceil(self.room.rt60 * self.device.sample_rate) if self.room else 0)

    @cached_property
    def margins(self) -> tuple[int, int]:
        """Samples of the source that a chunk needs before and after its own."""
        skirt = round(SKIRT_SECONDS * self.device.sample_rate)
        return self.tail + skirt, self.lead + skirt

    @cached_property
    def chunk(self) -> int:
        return min(self.samples, max(_CHUNK_SAMPLES, 3 * sum(self.margins)))

    @cached_property
    def n_fft(self) -> int:
        return int(fft.next_fast_len(self.chunk + sum(self.margins), real=True))

    @cached_property
    def gains(self) -> Array:
        """The passband, up to its last bin."""
        return np.trim_zeros(passband(fft.rfftfreq(self.n_fft, 1 / self.device.sample_rate), self.band), "b")

    def paths(self, azimuths: Array, distance: float | None, n_fft: int, bins: int, echoes: Array | None) -> Array:
        """(A, P, K + 1, bins) responses: P = 1 is the direct sound, and with `echoes` the whole comes before it."""
        frequencies = np.arange(bins) * (self.device.sample_rate / n_fft)
        paths = responses(self.device, azimuths, frequencies, distance=distance)[:, None]
        if echoes is not None:
            paths = np.concatenate([paths + echoes[:, None], paths], axis=1)
        if len(self.hardware.gains) or len(self.hardware.delays):
            gains, delays = self.hardware.microphone_errors(self.device.channels)
            paths *= gains[:, None].astype(np.float32) * plane_waves(-delays, frequencies)
        return paths

    def echoes(self, room: Room, distance: float, n_fft: int, bins: int, azimuth: float) -> Array:
        """(K + 1, bins) responses of the reflections alone."""
        late = room.reflections(self.device, azimuth, distance, lead=self.lead, tail=self.tail)
        return np.asarray(fft.rfft(late, n_fft)[:, :bins] * plane_waves(np.array(self.lead / n_fft), np.arange(bins)))


def track(stage: Stage, source: Source, rng: Generator, *, count: int, direct: bool) -> Iterator[Array | None]:
    """For each chunk, (count, P, K + 1, n) realizations, or None where the source cannot be heard.

    P is 1, or 2 if in a room the `direct` sound is wanted as well, after the whole.
    """
    rate, (before, after) = stage.device.sample_rate, stage.margins
    # A sound with no beginning of its own is already playing when the scene opens.
    start = round(source.start * rate) if source.start or source.sound.seconds else -before
    stop = min(source.stop * rate, stage.samples + after + stage.n_fft)
    windows = listen = None
    played, in_band = np.zeros((2, count))
    for first in range(0, stage.samples, stage.chunk):
        length = min(stage.chunk, stage.samples - first)
        if start >= first + length + after or stop <= first - before:
            windows = listen = None  # an hour of sources that come and go holds only those that sound
            yield None
            continue
        if windows is None or listen is None:
            windows = _windows(stage, source, rng, count, first - before, start, stop)
            listen = (_Moving if source.speed else _Still)(stage, source, 1 + (direct and stage.room is not None))
        dry = next(windows)
        spectra = fft.rfft(dry, stage.n_fft)[:, : len(stage.gains)] * stage.gains
        played, in_band = played + energy(dry), in_band + 2 / stage.n_fft * energy(spectra)
        yield listen(spectra, first - before)[..., before : before + length]
        del dry, spectra  # or a source that has stopped would hold its last stretch until the scene ends
    if not np.all(in_band > _LEAST_IN_BAND * played):
        low, high = stage.band
        raise InputError(f"{source} has no sound between {low:g} and {high:g} Hz while it plays: use another sound")


def _windows(
    stage: Stage, source: Source, rng: Generator, count: int, first: int, start: int, stop: float
) -> Iterator[Array]:
    """Overlapping (count, chunk + margins) stretches of the source, a chunk apart, from sample `first` on."""
    rate, size = stage.device.sample_rate, stage.chunk + sum(stage.margins)
    tapes = [Tape(take) for take in source.sound.takes(rate, rng, count=count, length=size)]
    ramp = FADE_SECONDS * rate
    rise = gate(np.arange(round(4 * ramp)), 0, np.inf, 4 * ramp)
    window, fresh = np.zeros((count, size), np.float32), size
    while True:
        begin = min(max(start - first, size - fresh), size)
        for row, tape in zip(window, tapes, strict=True):
            row[begin:] = tape.read(size - begin)
        if (source.start and first + begin < start + ramp) or first + size > stop - ramp:
            window[:, begin:] *= gate(np.arange(first + begin, first + size), start, stop, ramp)
        tapered = window.copy()  # or its cut ends would splash across the spectrum
        tapered[:, : len(rise)] *= rise
        tapered[:, -len(rise) :] *= rise[::-1]
        yield tapered
        window[:, : size - stage.chunk] = window[:, stage.chunk :]
        window[:, size - stage.chunk :] = 0
        first, fresh = first + stage.chunk, stage.chunk


class _Still:
    """Turns (count, F) spectra of a stretch into (count, P, K + 1, n_fft) signals."""

    def __init__(self, stage: Stage, source: Source, parts: int) -> None:
        distance, echoes, bins = source.distance, None, len(stage.gains)
        if stage.room:
            distance = distance or ROOM_DISTANCE
            echoes = stage.echoes(stage.room, distance, stage.n_fft, bins, source.azimuth % 360)[None]
        self._paths = stage.paths(source.azimuth_at([0]), distance, stage.n_fft, bins, echoes)[0, :parts]
        self._n_fft = stage.n_fft

    def __call__(self, spectra: Array, first: int) -> Array:
        return np.asarray(fft.irfft(propagate(spectra[:, None], self._paths), self._n_fft))


class _Moving:
    """The same for a source that moves: short triangular frames each travel from where the source then is."""

    def __init__(self, stage: Stage, source: Source, parts: int) -> None:
        self._stage, self._source, self._parts = stage, source, parts
        rate = stage.device.sample_rate
        radians_per_sample = 2 * np.pi * stage.band[1] * stage.crossing * np.deg2rad(abs(source.speed)) / rate
        self._hop = max(round(_PHASE_STEP / max(radians_per_sample, _PHASE_STEP / (0.032 * rate))), 2)
        self._n_fft = int(fft.next_fast_len(2 * self._hop + stage.lead + stage.tail, real=True))
        self._bins = self._n_fft // 2 + 1
        self._distance, self._echoes = source.distance, None
        if stage.room:
            self._distance = source.distance or ROOM_DISTANCE
            self._echoes = cache(partial(stage.echoes, stage.room, self._distance, self._n_fft, self._bins))

    def __call__(self, spectra: Array, first: int) -> Array:
        stage, hop, n_fft = self._stage, self._hop, self._n_fft
        early = hop + first % hop  # frames keep to one grid from chunk to chunk
        dry = np.pad(fft.irfft(spectra, stage.n_fft), ((0, 0), (early, 2 * hop)))
        frames = sliding_window_view(dry, 2 * hop, axis=-1)[:, ::hop]
        triangle = 1 - np.abs(np.arange(-hop, hop, dtype=np.float32)) / hop
        centres = (first - early + hop * (1 + np.arange(frames.shape[1]))) / stage.device.sample_rate
        # Beyond its own time and the scene's, the source stands still: it may have no room to go on.
        last = min(self._source.stop, stage.samples / stage.device.sample_rate)
        azimuths = self._source.azimuth_at(np.clip(centres, self._source.start, last) if stage.room else centres)
        channels, spans = stage.device.channels + 1, -(-n_fft // hop)
        heard = np.zeros((len(dry), self._parts, channels, frames.shape[1] + spans, hop), np.float32)
        batch = max(_FRAME_BATCH_SAMPLES // (channels * n_fft), 1)
        for at in range(0, frames.shape[1], batch):
            delayed = np.pad(frames[:, at : at + batch] * triangle, ((0, 0), (0, 0), (stage.lead, 0)))
            paths = self._paths(azimuths[at : at + batch])
            pieces = np.moveaxis(fft.irfft(propagate(fft.rfft(delayed, n_fft)[:, :, None], paths), n_fft), 1, -2)
            for span in range(spans):
                piece = pieces[..., span * hop : (span + 1) * hop]
                heard[..., at + span : at + span + len(paths), : piece.shape[-1]] += piece
        return heard.reshape(*heard.shape[:3], -1)[..., early + stage.lead :]

    def _paths(self, azimuths: Array) -> Array:
        echoes = None
        if self._echoes:
            steps, shares = np.divmod(azimuths / _ROOM_STEP, 1)
            echoes = np.stack(
                [
                    (1 - share) * self._echoes(step * _ROOM_STEP) + share * self._echoes((step + 1) * _ROOM_STEP % 360)
                    for step, share in zip(steps.tolist(), shares.tolist(), strict=True)
                ]
            )
        return self._stage.paths(azimuths, self._distance, self._n_fft, self._bins, echoes)[:, : self._parts]
