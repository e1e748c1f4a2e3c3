import json
from pathlib import Path

import numpy as np
import pytest

import dpanc
from dpanc.errors import DeviceError, FileError


@pytest.fixture(scope="module")
def bank(ring):
    sound = dpanc.Scene(ring, "siren@0", "fan@120", duration=0.5).render()
    return dpanc.design(sound.references, 8000, ring.with_filter_length(16), keep=[0, "40..50"], weight=0.3)


def rewritten(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(str(arrays["header"]))
    change(header, arrays)
    with path.open("wb") as file:
        np.savez(file, **arrays | {"header": json.dumps(header)})
    return path


def test_a_saved_bank_comes_back_whole(bank, tmp_path):
    bank.save(tmp_path / "filters.bank")
    again = dpanc.FilterBank.load(tmp_path / "filters.bank")
    assert np.array_equal(again.taps, bank.taps)
    assert (again.device, again.keep, again.method, again.weight) == (bank.device, bank.keep, "solver", 0.3)
    assert again.scene.noise_directions == bank.scene.noise_directions
    assert again.expected.nr == pytest.approx(bank.expected.nr)


def test_a_bank_of_format_version_1_opens():
    bank = dpanc.FilterBank.load(Path(__file__).with_name("bank_version_1.npz"))
    assert bank.taps.tolist() == [[-0.5, 0.25], [0, 0.125]]
    assert (bank.keep, bank.weight, bank.notes) == ((dpanc.Sector(0), dpanc.Sector(80, 20)), 0.1, ("a note",))
    assert bank.device.field.positions.tolist() == [[0.1, 0, 0], [0, 0.1, 0]]
    assert bank.scene.noise_directions == (200,)
    assert bank.scene.noise.shape == (2, 3, 3)


def test_a_bank_fits_only_its_rate_and_channels(bank, ring):
    bank.require_fits(ring)
    with pytest.raises(DeviceError, match="was made for"):
        bank.require_fits(dpanc.Device.load("ring6@16000"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header.update(version=2), "upgrade dpanc"),
        (lambda header, _: header.update(format="recipe"), "not a dpanc bank"),
        (lambda header, _: header.pop("keep"), "damaged"),
        (lambda _, arrays: arrays.update(taps=np.array([print], dtype=object)), "damaged"),
        (lambda _, arrays: arrays.update(taps=np.full((6, 4), np.nan)), "damaged"),
        (lambda _, arrays: arrays["scene.noise"].fill(np.nan), "damaged"),
        (lambda _, arrays: arrays.update({"scene.frequencies": arrays["scene.frequencies"].astype(str)}), "damaged"),
    ],
)
def test_wrong_contents_are_named(bank, tmp_path, change, message):
    bank.save(tmp_path / "bank.npz")
    with pytest.raises(FileError, match=message):
        dpanc.FilterBank.load(rewritten(tmp_path / "bank.npz", change))


def test_damaged_bytes_give_the_same_taps_or_our_error(bank, tmp_path):
    path, rng, refused = tmp_path / "bank.npz", np.random.default_rng(0), 0
    dpanc.FilterBank(bank.taps, bank.device).save(path)
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    for attempt in range(200):
        damaged = whole.copy() if attempt % 4 else whole[: rng.integers(1, len(whole))].copy()
        damaged[rng.integers(len(damaged), size=2)] = rng.integers(256, size=2)
        path.write_bytes(damaged.tobytes())
        try:
            assert np.array_equal(dpanc.FilterBank.load(path).taps, bank.taps)
        except FileError:
            refused += 1
    assert refused > 100
