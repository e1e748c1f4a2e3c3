"""A bank as plain numbers, with a column for each channel: WAV, MAT and CSV."""

import io
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from dpanc.bank import FilterBank
from dpanc.dsp.arrays import Array
from dpanc.formats.csv_out import write_csv
from dpanc.hardware.export.package import FULL_SCALE, Content, Package, about, check_input, convolved


def wav_package(bank: FilterBank, path: Path) -> Package:
    """The taps and the two vectors as float WAV files, unscaled."""
    sound, expected = _vectors(bank)
    files: dict[Path, Content] = {}
    for ending, signals in ((path.suffix, bank.taps), (".input.wav", sound), (".expected.wav", expected)):
        buffer = io.BytesIO()
        soundfile.write(buffer, signals.T, bank.sample_rate, "FLOAT", format="WAV")
        files[path.with_suffix(ending)] = buffer.getvalue()
    layout = "Each channel of the WAV file is one filter, tap 0 first. Read it as floats, since taps can exceed 1."
    return _package(bank, files | _about_file(bank, path, layout))


def mat_package(bank: FilterBank, path: Path) -> Package:
    """One MAT file. `expected` is Σ_k filter(taps(:, k), 1, input(:, k))."""
    from scipy.io import savemat

    sound, expected = _vectors(bank)
    variables = {
        "taps": bank.taps.T,
        "sample_rate": float(bank.sample_rate),
        "channel_names": np.array(bank.device.channel_names, dtype=object),
        "about": "\n".join([*about(bank), "The matrices taps and input have a column for each channel, time down."]),
        "input": sound.T,
        "expected": expected,
    }
    buffer = io.BytesIO()
    savemat(buffer, variables, oned_as="column")
    return _package(bank, {path: buffer.getvalue()})


def csv_package(bank: FilterBank, path: Path) -> Package:
    """The taps under the channels' names, and the vectors likewise with the expected drive last."""
    names = bank.device.channel_names
    vectors = np.vstack(_vectors(bank)).T.tolist()
    files: dict[Path, Content] = {
        path: partial(write_csv, header=names, rows=bank.taps.T.tolist()),
        path.with_suffix(".vectors.csv"): partial(write_csv, header=[*names, "expected drive"], rows=vectors),
    }
    layout = "Each column of the CSV file is one filter, under its name, tap 0 first."
    return _package(bank, files | _about_file(bank, path, layout))


def _vectors(bank: FilterBank) -> tuple[Array, Array]:
    """(K, N) input, and its (N,) drive from rest. Both are within full scale, so that nothing clips them."""
    sound = check_input(*bank.taps.shape) / FULL_SCALE
    expected = convolved(bank.taps, sound)
    scale = 2.0 ** -np.ceil(np.log2(max(np.abs(expected).max(), 1)))
    return scale * sound, scale * expected


def _about_file(bank: FilterBank, path: Path, layout: str) -> dict[Path, Content]:
    lines = [*about(bank), layout, "The vectors beside it are an input, and the drive that it must give from rest."]
    return {path.with_name(f"{path.name}.about.txt"): "\n".join(lines) + "\n"}


def _package(bank: FilterBank, files: Mapping[Path, Content]) -> Package:
    return Package(files, bank.taps.size, {"taps and state in float": 8 * bank.taps.size})
