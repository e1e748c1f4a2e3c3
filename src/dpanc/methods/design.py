"""From a recording to a bank."""

import logging
from collections.abc import Iterable
from dataclasses import replace

from numpy.typing import ArrayLike

from dpanc.analysis.health import ChannelHealth
from dpanc.analysis.intake import checked_blocks
from dpanc.bank import FilterBank
from dpanc.device import Device
from dpanc.directions import Directions, as_sectors
from dpanc.errors import InputError
from dpanc.methods.registry import MethodLike, resolve_method

DEFAULT_WEIGHT = 0.1

logger = logging.getLogger("dpanc")


def design(
    references: ArrayLike | Iterable[ArrayLike],
    sample_rate: float,
    device: Device,
    *,
    keep: Directions,
    method: MethodLike = "solver",
    weight: float = DEFAULT_WEIGHT,
    error: ArrayLike | Iterable[ArrayLike] | None = None,
) -> FilterBank:
    """Design the bank that cancels the noise in a recording and leaves the sound from `keep` as it arrives.

    Args:
        references: (K, samples), or an iterable of such blocks.
        sample_rate: of the recording, in hertz. It is resampled to the device's rate.
        keep: an angle in degrees, a sector, or a list of them.
        method: a name, a `Method` with its options, or a function of an `Observation`.
        weight: λ of (16). More keeps the desired sound better and cancels less.
        error: the error microphone with control off: (samples,), or blocks as long as those of `references`.
    """
    chosen, sectors = resolve_method(method), as_sectors(keep)
    chosen.check(sectors, weight)
    if chosen.needs_error_microphone and error is None:
        raise InputError(f"method {chosen.name!r} needs the error microphone: pass error=, or --error-channel")
    estimator, health = chosen.estimator(device), ChannelHealth(device.channels)
    fed = 0
    for block in checked_blocks(references, sample_rate, device, error=error, health=health):
        estimator.feed(block[: device.channels], None if error is None else block[-1])
        fed += block.shape[1]
    if fed < estimator.samples_needed:
        raise InputError(
            f"the recording is too short: {fed / device.sample_rate:.3f} s, "
            f"where at least {estimator.samples_needed / device.sample_rate:.3f} s is needed"
        )
    if error is not None and health.error_is_dead:
        raise InputError("the error microphone is dead, and the references are not: check its channel, or leave it out")
    bank = estimator.bank(sectors, float(weight), health.working)
    if faults := health.notes(device.channel_names):
        bank = replace(bank, notes=faults + bank.notes)
    for fault in faults:
        logger.warning(fault)
    return bank
