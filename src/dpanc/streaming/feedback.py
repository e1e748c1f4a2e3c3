"""How much error in the feedback paths a bank tolerates."""

from dataclasses import replace

import numpy as np

from dpanc.bank import FilterBank
from dpanc.device import Device
from dpanc.dsp.arrays import Array

TOLERATED_ERROR_DB = 1.0
_MAX_LOOP_GAIN = 0.95 / (10 ** (TOLERATED_ERROR_DB / 20) - 1)


def loop_gain(taps: Array, device: Device) -> float:
    """The peak over frequency of Σ_k |W_k F_k|, or 0 for a device with no feedback paths.

    Neutralised, the loop is stable whenever each path's relative error is below the inverse of this.
    """
    if device.feedback_paths is None:
        return 0.0
    n_fft = 2 << (taps.shape[1] + device.feedback_paths.shape[1]).bit_length()
    return float(np.abs(np.fft.rfft(taps, n_fft) * np.fft.rfft(device.feedback_paths, n_fft)).sum(axis=0).max())


def without_howl(bank: FilterBank) -> FilterBank:
    """The bank, turned down if that is what keeps the loop stable with feedback paths that are 1 dB off."""
    excess = loop_gain(bank.taps, bank.device) / _MAX_LOOP_GAIN
    if excess <= 1:
        return bank
    note = "the filters were turned down so that feedback cannot howl: lower the device's gain limit"
    return replace(bank, taps=bank.taps / excess, notes=(*bank.notes, note))
