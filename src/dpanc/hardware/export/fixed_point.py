"""A bank in Q15 or Q31, scaled so that no input can overflow a channel's filter."""

import math
from dataclasses import dataclass

import numpy as np

from dpanc.dsp.arrays import Array
from dpanc.errors import InputError

_GAIN_BITS = 15
_MAX_SHIFT = 46  # leaves the 64-bit sum of Q31 products room for its rounding offset


@dataclass(frozen=True, eq=False)
class FixedBank:
    """w_k = taps_k / 2^bits · gains_k / 2^shift, with Σ_l |taps_kl| < 2^bits.

    Each channel is filtered as `arm_fir_q15` and `arm_fir_q31` do: s_k = ⌊(taps_k * x_k) / 2^bits⌋.
    The drive is ⌊(Σ_k gains_k s_k + offset) / 2^shift⌋, saturated.

    Attributes:
        taps: (K, L) integers.
        gains: (K,) integers; 0 for a channel that has no taps.
    """

    bits: int
    taps: Array
    gains: Array
    shift: int

    @classmethod
    def of(cls, taps: Array, bits: int) -> "FixedBank":
        """Quantise (K, L) float taps to Q15 or Q31. Each channel gets the smallest gain that cannot overflow."""
        sums = np.abs(taps).sum(axis=1)
        shift = min(_GAIN_BITS - math.frexp(sums.max())[1], _MAX_SHIFT)
        if shift < 0:
            raise InputError(f"the taps of a channel sum to {sums.max():.3g}, too much for fixed point: lower the gain")
        gains = np.ceil(np.ldexp(sums, shift)).astype(np.int64)
        while True:  # rounding can lift a sum past full scale
            rounded = np.rint(np.ldexp(taps, shift + bits) / np.maximum(gains, 1)[:, None]).astype(np.int64)
            excess = np.abs(rounded).sum(axis=1) / (2**bits - 1)
            if (excess <= 1).all():
                return cls(bits, rounded, gains, shift)
            gains = np.where(excess > 1, np.ceil(gains * excess), gains).astype(np.int64)

    @property
    def scales(self) -> Array:
        """(K,) what each channel's output is multiplied by."""
        return np.asarray(np.ldexp(self.gains, -self.shift))

    @property
    def float_taps(self) -> Array:
        """(K, L) the filters that the integers stand for."""
        return np.asarray(np.ldexp(self.taps, -self.bits) * self.scales[:, None])

    @property
    def offset(self) -> int:
        """Rounds the drive, and makes up for the half step that each channel's floor loses on average."""
        return ((1 << self.shift) + int(self.gains.sum())) // 2

    def integers(self, signals: Array) -> Array:
        """Float signals as this format's integers, saturated."""
        return self._saturated(np.rint(np.ldexp(signals, self.bits)).astype(np.int64))

    def run(self, references: Array) -> Array:
        """The (N,) integer drive for (K, N) integer references, bit for bit as the firmware gives it."""
        length = references.shape[1]
        filtered = [np.convolve(x, w)[:length] >> self.bits for x, w in zip(references, self.taps, strict=True)]
        return self._saturated((self.gains @ np.stack(filtered) + self.offset) >> self.shift)

    def _saturated(self, values: Array) -> Array:
        return np.asarray(np.clip(values, -(2**self.bits), 2**self.bits - 1))
