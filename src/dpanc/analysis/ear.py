"""The sound at the ear, estimated from the references, for recordings that have no error microphone."""

import numpy as np
from scipy import fft

from dpanc.bank import FilterBank
from dpanc.dsp.arrays import Array

_LOADING = 1e-7
_STAND_IN_DELAY_SECONDS = 0.025
_DIFFUSE, _SENSOR_NOISE = 0.01, 0.001  # of one source's power, above the band


def estimate_ear(references: Array, bank: FilterBank) -> Array:
    """(K, N) references at the device's rate give (N,) at the ear, with control off.

    It is the non-causal Wiener estimate Φ_ex Φ_xx⁻¹ x under the bank's scene. What the references cannot predict, no
    bank can cancel, so leaving that out would flatter the bank. One reference stands in for it: at the right level, and
    delayed so as to be unrelated.
    """
    working = np.append(bank.taps.any(axis=1) | ~bank.taps.any(), True)  # a dead channel has no taps
    references, (known, total) = references[working[:-1]], _cross_spectra(bank)
    total = total[:, working][:, :, working]
    total = total / (np.einsum("fkk->f", total).real[:, None, None] + 1e-300) + _LOADING * np.eye(len(references) + 1)
    wiener = np.linalg.solve(total[:, :-1, :-1], total[:, :-1, -1:])[..., 0].conj()
    missing = np.maximum((total[:, -1, -1] - (wiener * total[:, :-1, -1]).sum(axis=1)).real, 0)

    n_fft = fft.next_fast_len(references.shape[1] + bank.sample_rate // 4, real=True)
    frequencies = fft.rfftfreq(n_fft, 1 / bank.sample_rate)
    spectrum = np.zeros(len(frequencies), complex)
    stand_in = np.argmax(references.std(axis=1))
    for channel, signal in enumerate(references):
        response = np.interp(frequencies, known, wiener[:, channel])
        if channel == stand_in:
            level = np.interp(frequencies, known, np.sqrt(missing / total[:, channel, channel].real))
            response += level * np.exp(-2j * np.pi * frequencies * _STAND_IN_DELAY_SECONDS)
        spectrum += response * fft.rfft(signal, n_fft)
    return np.asarray(fft.irfft(spectrum, n_fft)[: references.shape[1]])


def _cross_spectra(bank: FilterBank) -> tuple[Array, Array]:
    """(F,) hertz and (F, K + 1, K + 1). Above the band, which the scene leaves out, its sources count as equal."""
    device, scene = bank.device, bank.scene
    above = np.linspace(scene.frequencies[-1] if scene else 0, device.sample_rate / 2, 129)[1:]

    def from_(azimuths: Array) -> Array:
        responses = device.responses(azimuths, above).transpose(2, 1, 0)
        return np.asarray(responses @ responses.conj().transpose(0, 2, 1) / max(len(azimuths), 1))

    sources = np.array([*(scene.noise_directions if scene else ()), *(sector.centre for sector in bank.keep)])
    model = from_(sources) + _DIFFUSE * from_(device.field.directions(5))
    model *= 1 + _SENSOR_NOISE * np.eye(device.channels + 1)
    if scene is None:
        return above, model
    return np.concatenate([scene.frequencies, above]), np.concatenate([scene.noise + scene.desired, model])
