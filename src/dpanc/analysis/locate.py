"""The directions of the sources in a recording."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from dpanc.analysis.health import ChannelHealth, working_channels
from dpanc.analysis.intake import checked_blocks
from dpanc.analysis.tally import MOST_SOURCES, Tally, smoothed
from dpanc.analysis.votes import CELLS, ballot
from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.errors import DeviceError, InputError

_STRETCH_FRAMES = 12
_BATCH_SAMPLES = 1 << 16  # enough to hide NumPy's overhead, and few enough to stay in the cache
_MOST_ROWS = 512

logger = logging.getLogger("dpanc")


@dataclass(frozen=True, eq=False)
class Locations:
    """Where the sound in a recording comes from.

    Attributes:
        azimuths: degrees, the clearest source first.
        strengths: each one's evidence against the first's, 0 to 1. It grows with time and bandwidth, not with level.
        spectrum: (360,) evidence for each whole degree, at most 1.
        timeline: (T, 360) the same over `seconds` of equal steps.
        notes: what the user should know, such as a direction that the array cannot tell from another.
    """

    azimuths: tuple[float, ...]
    strengths: tuple[float, ...]
    spectrum: Array
    timeline: Array
    seconds: float
    notes: tuple[str, ...]


def locate(
    references: ArrayLike | Iterable[ArrayLike], sample_rate: float, device: Device, *, sources: int | None = None
) -> Locations:
    """Find the sources that stay in place, in constant memory. The device needs no secondary path.

    Args:
        references: (K, samples), or an iterable of such blocks.
        sample_rate: of the recording, in hertz. It is resampled to the device's rate.
        sources: how many to report at most, however faint. By default, those that stand out.
    """
    if sources is not None and not (isinstance(sources, Integral) and 1 <= sources <= MOST_SOURCES):
        raise InputError(f"the number of sources must be 1 to {MOST_SOURCES}, not {sources}")
    health = ChannelHealth(getattr(device, "channels", 0))
    blocks = checked_blocks(references, sample_rate, device, health=health)
    if device.channels < 2:
        raise DeviceError(f"device {device.name!r} has one microphone, and a direction needs two or more")
    whole = ballot(device, tuple(range(device.channels)))
    votes, timeline = np.zeros((2, len(whole.responses), CELLS), np.float32), _Timeline()
    hop, frames = whole.frame // 2, max(_STRETCH_FRAMES, 2 * device.channels)
    for batch in _stretches(blocks, hop * (frames + 1), hop * (frames // 2 + 1), device.sample_rate):
        for channels, stretches in _by_working_channels(batch):
            no_votes = np.zeros((len(stretches), CELLS))
            for row in ballot(device, channels).cast(stretches, votes) if len(channels) > 1 else no_votes:
                timeline.add(row)
    notes = health.notes(device.channel_names)
    for fault in notes:
        logger.warning(fault)
    responses = ballot(device, tuple(np.flatnonzero(health.working).tolist())).responses
    tally = Tally(votes, responses)
    tally.find_sources(sources)
    for azimuth in tally.azimuths:
        if (twin := tally.twin(azimuth)) is not None:
            notes += (f"the microphones cannot tell {round(azimuth) % 360}° from {twin}°: the source is at either",)
    rows = np.array(timeline.rows) * tally.genuine_share()
    spectrum = smoothed(rows.sum(axis=0))
    ranked = sorted(zip(tally.heights, tally.azimuths, strict=True), reverse=True)
    return Locations(
        tuple(azimuth for _, azimuth in ranked),
        tuple(height / ranked[0][0] for height, _ in ranked),
        spectrum / (spectrum.max() or 1),
        rows / (rows.max() or 1),
        health.samples / sample_rate,
        notes,
    )


def _stretches(blocks: Iterable[Array], length: int, shortest: int, sample_rate: int) -> Iterator[Array]:
    """The stream in (S, K, length) batches. The last piece takes what is left, and is at least `shortest`."""
    waiting: list[Array] = []
    held = 0
    for block in blocks:
        waiting.append(block)
        held += block.shape[1]
        if held < length + shortest:
            waiting[-1] = block.copy()  # the caller may reuse its buffer
            continue
        sound = np.concatenate(waiting, axis=1)
        used = (held - shortest) // length * length
        pieces = sound[:, :used].reshape(len(sound), -1, length).swapaxes(0, 1)
        together = max(_BATCH_SAMPLES // (len(sound) * length), 1)
        yield from (pieces[first : first + together] for first in range(0, len(pieces), together))
        waiting, held = [sound[:, used:]], held - used
    if held < shortest:
        needed = shortest / sample_rate
        raise InputError(
            f"the recording is too short: {held / sample_rate:.3f} s, where at least {needed:.3f} s is needed"
        )
    yield np.concatenate(waiting, axis=1)[None]


def _by_working_channels(batch: Array) -> Iterator[tuple[tuple[int, ...], Array]]:
    """The runs of (S, K, n) stretches in which the same channels work."""
    first = 0
    for working, run in groupby(working_channels(swing).tolist() for swing in np.ptp(batch, axis=2)):
        count = len(list(run))
        yield tuple(np.flatnonzero(working).tolist()), batch[first : first + count]
        first += count


class _Timeline:
    """Votes over time. When it is full, neighbouring rows merge."""

    def __init__(self) -> None:
        self.rows: list[Array] = []
        self._added, self._per_row = 0, 1

    def add(self, votes: Array) -> None:
        if self._added == _MOST_ROWS * self._per_row:
            self.rows = [first + second for first, second in zip(self.rows[::2], self.rows[1::2], strict=True)]
            self._per_row *= 2
        if self._added % self._per_row:
            self.rows[-1] += votes
        else:
            self.rows.append(votes)
        self._added += 1
