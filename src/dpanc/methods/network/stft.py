"""The network's STFT at inference time. With frames as the inner axis it vectorises, and needs no transposing after."""

import numpy as np

from dpanc.dsp.arrays import Array
from dpanc.dsp.compiled import compiled
from dpanc.methods.network.features import BINS, HANN, HOP, WINDOW

_HALF = WINDOW // 2
_LANES = 64  # frames at a time
_TWIDDLES = np.exp(-2j * np.pi * np.arange(BINS) / WINDOW).astype(np.complex64)
_BIT_REVERSED = np.array([int(f"{index:07b}"[::-1], 2) for index in range(_HALF)])


def stft_channels(sound: Array) -> Array:
    """The centred Hann STFT of (K, N) float32 `sound` at unit RMS: (2K, 129, T), real and imaginary parts in turn."""
    parts = np.empty((len(sound), 2, BINS, 1 + sound.shape[1] // HOP), np.float32)
    _transform(sound, HANN * np.float32((np.vdot(sound, sound) / sound.size + 1e-30) ** -0.5), parts)
    return parts.reshape(-1, *parts.shape[2:])


@compiled
def _transform(sound: Array, window: Array, parts: Array) -> None:
    """Even and odd samples of a frame are the real and imaginary parts of one FFT of half the length."""
    hops = np.empty((HOP, _LANES + WINDOW // HOP), np.float32)
    real, imaginary = np.empty((_HALF, _LANES), np.float32), np.empty((_HALF, _LANES), np.float32)
    for channel in range(len(sound)):
        for first in range(0, parts.shape[3], _LANES):
            for hop in range(hops.shape[1]):
                start = (first + hop) * HOP - _HALF
                samples = sound[channel, max(start, 0) : max(start + HOP, 0)]
                for place in range(len(samples)):
                    hops[place, hop] = samples[place]
                for place in range(len(samples), HOP):
                    hops[place, hop] = 0
            for place in range(WINDOW):
                row = (imaginary if place % 2 else real)[_BIT_REVERSED[place // 2]]
                samples = hops[place % HOP, place // HOP :]
                for lane in range(_LANES):
                    row[lane] = window[place] * samples[lane]
            _butterflies(real, imaginary)
            _unpack(real, imaginary, parts[channel], first)


@compiled
def _butterflies(real: Array, imaginary: Array) -> None:
    """The radix-2 FFT of each column, in place, from bit-reversed order."""
    span = 1
    while span < _HALF:
        for start in range(0, _HALF, 2 * span):
            for low in range(start, start + span):
                turn, high = _TWIDDLES[(low - start) * (_HALF // span)], low + span
                a, b, c, d = real[low], imaginary[low], real[high], imaginary[high]
                for lane in range(len(a)):
                    x, y = turn.real * c[lane] - turn.imag * d[lane], turn.real * d[lane] + turn.imag * c[lane]
                    a[lane], b[lane], c[lane], d[lane] = a[lane] + x, b[lane] + y, a[lane] - x, b[lane] - y
        span *= 2


@compiled
def _unpack(real: Array, imaginary: Array, parts: Array, first: int) -> None:
    """X_f = (Z_f + Z*_{−f}) / 2 − j exp(−j 2π f / 256) (Z_f − Z*_{−f}) / 2, into the frames from `first` on."""
    for index in range(BINS):
        turn, ahead, back = _TWIDDLES[index], index % _HALF, -index % _HALF
        a, b, c, d = real[ahead], imaginary[ahead], real[back], imaginary[back]
        out_real, out_imaginary = parts[0, index, first : first + _LANES], parts[1, index, first : first + _LANES]
        for lane in range(len(out_real)):
            x, y = b[lane] + d[lane], c[lane] - a[lane]
            out_real[lane] = np.float32(0.5) * (a[lane] + c[lane] + turn.real * x - turn.imag * y)
            out_imaginary[lane] = np.float32(0.5) * (b[lane] - d[lane] + turn.real * y + turn.imag * x)
