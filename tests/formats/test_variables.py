import struct
import zlib

import h5py
import numpy as np
import pytest
from scipy.io import loadmat, savemat

from dpanc.errors import FileError
from dpanc.formats.variables import read_mat, read_numpy

VALUES = np.arange(24.0).reshape(2, 3, 4)


def new_mat(path):
    """A v7.3 file is HDF5 after a MAT header."""
    h5py.File(path, "w", userblock_size=512).close()
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return h5py.File(path, "r+")


def test_nested_variables_in_both_versions(tmp_path):
    savemat(tmp_path / "old.mat", {"set": {"ir": VALUES, "fs": 8000.0}}, do_compression=True)
    with new_mat(tmp_path / "new.mat") as file:
        for name, value in {"set/ir": VALUES.T, "set/fs": [[8000.0]]}.items():  # MATLAB's axes are HDF5's reversed
            file.create_dataset(name, data=value).attrs["MATLAB_class"] = np.bytes_("double")
    for name in ("old.mat", "new.mat"):
        found = read_mat(tmp_path / name)
        assert np.array_equal(found["set.ir"], VALUES)
        assert found["set.fs"] == 8000


def test_huge_contents_are_refused_before_they_are_unpacked(tmp_path):
    with new_mat(tmp_path / "new.mat") as file:
        file.create_dataset("ir", (1 << 20, 1 << 20), float, chunks=(1, 16))
    packed = zlib.compress(struct.pack("<II", 14, 1 << 31))
    header = b"MATLAB 5.0".ljust(124) + b"\x00\x01IM"
    (tmp_path / "old.mat").write_bytes(header + struct.pack("<II", 15, len(packed)) + packed)
    for name in ("old.mat", "new.mat"):
        with pytest.raises(FileError, match="over the limit"):
            read_mat(tmp_path / name)


def test_pickled_arrays_are_left_alone(tmp_path):
    np.savez(tmp_path / "a.npz", ir=VALUES, notes=np.array({"a": 1}))
    assert list(read_numpy(tmp_path / "a.npz")) == ["ir"]


@pytest.mark.parametrize("suffix", ["mat", "npy", "npz"])
def test_damaged_files_give_arrays_or_our_error(tmp_path, suffix):
    path, rng, refused = tmp_path / f"a.{suffix}", np.random.default_rng(0), 0
    savemat(tmp_path / "a.mat", {"set": {"ir": VALUES}}, do_compression=True)
    np.save(tmp_path / "a.npy", VALUES)
    np.savez(tmp_path / "a.npz", ir=VALUES)
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    for _ in range(60):
        damaged = whole[: rng.choice([len(whole), rng.integers(1, len(whole))])].copy()
        damaged[rng.integers(len(damaged), size=2)] = rng.integers(256, size=2)
        path.write_bytes(damaged.tobytes())
        try:
            assert all(
                array.size <= VALUES.size for array in (read_mat if suffix == "mat" else read_numpy)(path).values()
            )
        except FileError:
            refused += 1
    assert refused > 20


def test_published_files_agree_with_scipy(data):
    for path in (data / "paths/olhead_kemar").glob("*.mat"):
        assert np.array_equal(read_mat(path)["M_data"], loadmat(path)["M_data"])
    for path in (data / "paths/pandar").glob("*.ita"):
        found, name = read_mat(path), "ITA_TOOLBOX_AUDIO_OBJECT"
        assert np.array_equal(found[f"{name}.data"], loadmat(path)[name]["data"][0, 0])
        assert (found[f"{name}.samplingRate"], found[f"{name}.channelNames"][1]) == (48_000, "SecondaryR")
