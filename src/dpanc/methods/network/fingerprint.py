"""What a model records of its device: enough to tell whether another device sounds the same."""

import numpy as np

from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.dsp.spectra import frequency_response

TOLERANCE = 0.01  # −40 dB, well under what a network leaves of the noise
_AZIMUTH_STEP = 15.0
_FREQUENCIES = 11


def fingerprint(device: Device) -> dict[str, object]:
    """The device's settings, and samples of its responses, as JSON values."""
    azimuths = device.field.directions(_AZIMUTH_STEP)
    field, secondary = (np.stack([part.real, part.imag]).astype(np.float32) for part in _samples(device, azimuths))
    return _settings(device) | {
        "name": device.name,
        "azimuths": azimuths.tolist(),
        "responses": field.astype(float).round(5).tolist(),
        "secondary_paths": secondary.tolist(),
    }


def difference(recorded: dict[str, object], device: Device) -> str | None:
    """How `device` differs from the one with the `recorded` fingerprint, or None if a model fits both."""
    for name, value in _settings(device).items():
        if recorded[name] != value:
            return f"{name.replace('_', ' ')}: {recorded[name]} against {value}"
    azimuths = np.asarray(recorded["azimuths"], dtype=float)
    if not device.field.serves(azimuths).all():
        return "other azimuths"
    for name, found in zip(("responses", "secondary_paths"), _samples(device, azimuths), strict=True):
        real, imaginary = np.asarray(recorded[name], dtype=float)
        if real.shape != found.shape or not _agree(real + 1j * imaginary, found):
            return f"other {name.replace('_', ' ')}"
    return None


def _settings(device: Device) -> dict[str, object]:
    return {
        "channels": device.channels,
        "sample_rate": device.sample_rate,
        "filter_length": device.filter_length,
        "band": list(device.band),
    }


def _samples(device: Device, azimuths: Array) -> tuple[Array, Array]:
    """Responses (A, K + 1, F), free of the delay and gain that all channels share, and secondary paths (S, F)."""
    frequencies = np.linspace(*device.band, _FREQUENCIES + 2)[1:-1]
    responses = device.responses(azimuths, frequencies)
    relative = responses * responses[:, -1:].conj() / (np.sum(np.abs(responses) ** 2, axis=1, keepdims=True) + 1e-300)
    return relative, frequency_response(device.secondary_paths, frequencies, device.sample_rate)


def _agree(recorded: Array, found: Array) -> bool:
    """Each azimuth, or each secondary path, must agree on its own."""
    error, size = (np.linalg.norm(part.reshape(len(part), -1), axis=1) for part in (found - recorded, recorded))
    return bool((error <= TOLERANCE * size).all())
