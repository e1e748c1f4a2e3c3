"""Whether a bank's loop through the loudspeaker and back into the references can howl."""

import numpy as np

from dpanc.bank import FilterBank
from dpanc.dsp.arrays import Array
from dpanc.errors import InputError
from dpanc.streaming.feedback import TOLERATED_ERROR_DB, loop_gain

_OVERSAMPLING = 32


def require_stable(bank: FilterBank, *, neutralised: bool) -> None:
    """Refuse a bank that can howl when the feedback paths are up to `TOLERATED_ERROR_DB` off.

    Neutralised, only the paths' error closes the loop. Otherwise the whole of L = Σ_k W_k F_k does.
    """
    paths = bank.device.feedback_paths
    if paths is None:
        return
    excess = 10 ** (TOLERATED_ERROR_DB / 20)
    gain_of_error = loop_gain(bank.taps, bank.device) * (excess - 1)
    gain = gain_of_error if neutralised else gain_in_phase(bank.taps, paths) * excess
    if gain < 1:
        return
    remedy = "design it with a lower gain limit, or shield the references from the loudspeaker"
    raise InputError(
        f"this bank's feedback loop could be unstable {'even with' if neutralised else 'without'} neutralisation: "
        f"with paths {TOLERATED_ERROR_DB:g} dB off, its gain is {20 * np.log10(gain):+.1f} dB; "
        + ("export it as c, which neutralises the feedback" if gain_of_error < 1 else remedy)
    )


def gain_in_phase(taps: Array, paths: Array) -> float:
    """The largest value at which L(f) = Σ_k W_k F_k meets the positive real axis. `paths` (K, N) act from tap 1 on.

    By Nyquist's criterion, 1 − a L is stable for every a from 0 up to its inverse.
    """
    loop = _loop(taps, paths)
    real, imaginary = loop.real, loop.imag
    before = np.flatnonzero(imaginary[:-1] * imaginary[1:] < 0)
    share = imaginary[before] / (imaginary[before] - imaginary[before + 1])
    crossings = np.concatenate([real[imaginary == 0], real[before] + share * (real[before + 1] - real[before])])
    return float(crossings.max(initial=0))


def closed_loop(taps: Array, paths: Array) -> Array:
    """The long (K, M) filters W / (1 − L) that a stable bank acts as when its feedback is not neutralised."""
    loop = _loop(taps, paths)
    return np.fft.irfft(np.fft.rfft(taps, 2 * (len(loop) - 1)) / (1 - loop))


def _loop(taps: Array, paths: Array) -> Array:
    n_fft = 1 << (_OVERSAMPLING * (taps.shape[1] + paths.shape[1])).bit_length()
    terms = (np.fft.rfft(w, n_fft) * (np.fft.rfft(f, n_fft) - f[0]) for w, f in zip(taps, paths, strict=True))
    return np.asarray(sum(terms))
