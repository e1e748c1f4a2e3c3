import h5py
import numpy as np
import pytest
import sofar
from netCDF4 import Dataset

from dpanc.dsp.spectra import frequency_response
from dpanc.errors import FileError
from dpanc.formats.sofa import read_sofa

TAPS = np.random.default_rng(0).standard_normal((4, 2, 16))
AROUND = np.array([[2.0, 0, 0], [0, 2, 0], [-2, 0, 0], [0, -2, 0]])


def written(tmp_path, convention="GeneralFIR", **fields):
    sofa = sofar.Sofa(convention)
    if "TF" not in convention:
        fields = {"Data_IR": TAPS, "Data_Delay": np.zeros((1, 2)), "Data_SamplingRate": 48_000} | fields
    for name, value in fields.items():
        setattr(sofa, name, value)
    sofar.write_sofa(tmp_path / "a.sofa", sofa)
    return tmp_path / "a.sofa"


def test_cartesian_sources_names_and_a_delay_for_each_measurement(tmp_path):
    delays = np.arange(8.0).reshape(4, 2) + 0.5
    cartesian = {"SourcePosition": AROUND, "SourcePosition_Type": "cartesian", "SourcePosition_Units": "metre"}
    path = written(tmp_path, Data_Delay=delays, **cartesian)
    with Dataset(path, "a") as file:
        file.createDimension("letters", 9)
        file.createVariable("ReceiverDescriptions", "S1", ("R", "letters"))[:] = np.c_[[b"outer mic", b"ear"]].view(
            "S1"
        )
    found = read_sofa(path, lambda directions: np.flatnonzero(directions[:, 0] > 0))
    assert np.array_equal(found.taps, TAPS[1:])
    assert found.directions.tolist() == [[90, 0, 2], [180, 0, 2], [270, 0, 2]]
    assert np.allclose(found.delays * 48_000, delays[1:])
    assert found.names == ("outer mic", "ear")


def test_a_listener_who_turns_left_hears_a_fixed_source_from_the_right(tmp_path):
    path = written(tmp_path, "SimpleFreeFieldHRIR", SourcePosition=[[0, 0, 1]], ListenerView=AROUND)
    assert read_sofa(path).directions[:, 0].tolist() == [0, 270, 180, 90]


@pytest.mark.parametrize(("application", "sign"), [("Matlab", -1), ("Mesh2HRTF", 1)])
def test_transfer_functions_that_start_before_time_zero(tmp_path, application, sign):
    hertz, delays = np.arange(1, 65) * 100.0, np.array([-3, 4]) / 12_800
    spectra = np.exp(sign * 2j * np.pi * delays[:, None] * hertz)[None]
    fields = {"N": hertz, "Data_Real": spectra.real, "Data_Imag": spectra.imag, "GLOBAL_ApplicationName": application}
    found = read_sofa(written(tmp_path, "SimpleFreeFieldHRTF", **fields))
    between = np.array([250.0, 1234.0])
    got = frequency_response(found.taps, between, found.sample_rate) * np.exp(
        -2j * np.pi * found.delays[..., None] * between
    )
    assert np.allclose(got[0], np.exp(-2j * np.pi * delays[:, None] * between))


@pytest.mark.parametrize("shape", [(4, 2, 1 << 30), (1 << 19, 32, 1 << 10), (1 << 40, 2, 16)])
def test_huge_data_is_refused_before_it_is_read(tmp_path, shape):
    with h5py.File(tmp_path / "a.sofa", "w") as file:
        file.create_dataset("Data.IR", shape, float, chunks=(1, 1, 16))
    with pytest.raises(FileError, match="over the limit"):
        read_sofa(tmp_path / "a.sofa")


def test_variables_of_any_shape_give_responses_or_our_error(tmp_path):
    rng, read = np.random.default_rng(0), 0
    usual = {"Data.IR": TAPS, "Data.Delay": [[0, 0]], "Data.SamplingRate": [8000], "SourcePosition": AROUND}
    for _ in range(100):
        name = rng.choice([*usual, "ListenerView", "ListenerUp", "ReceiverDescriptions"])
        odd = np.full(rng.integers(0, 5, rng.integers(0, 4)), rng.choice([0, -1, 3, np.nan, 1e37]))
        with h5py.File(tmp_path / "a.sofa", "w") as file:
            file.update(usual | {name: odd if rng.random() < 0.9 else "text"})
        try:
            found = read_sofa(tmp_path / "a.sofa")
            assert all(np.isfinite(part).all() for part in (found.taps, found.delays, found.directions))
            read += 1
        except FileError:
            pass
    assert 0 < read < 100


@pytest.mark.parametrize(
    ("name", "shape", "rate", "horizontal"),
    [
        ("hearpiece/HRIR_KEMAR_DV0001_3", (87, 10, 356), 44_100, 48),
        ("sofa/MIT_KEMAR_normal_pinna", (710, 2, 512), 44_100, 72),
        ("sofa/Pulse", (1250, 2, 256), 48_000, 50),
        ("sofa/3DTI_HRTF_IRC1008_128s_48000Hz", (187, 2, 128), 48_000, 24),
        ("sofa/GeneralFIR", (1, 2, 8800), 44_100, 0),
        ("sofa/hrirs_ctf_inverted_smoothed", (1, 1, 256), 44_100, 1),
    ],
)
def test_published_files_agree_with_netcdf(data, name, shape, rate, horizontal):
    found = read_sofa(path := data / f"paths/{name}.sofa")
    assert (found.taps.shape, found.sample_rate, np.sum(abs(found.directions[:, 1]) < 0.1)) == (shape, rate, horizontal)
    with Dataset(path) as file:
        file.set_auto_mask(False)
        assert np.array_equal(found.taps, file["Data.IR"][:])
        assert np.allclose(found.delays * rate, file["Data.Delay"][:])
        stated = file["SourcePosition"][:] if horizontal else [[45, 35.26439, 3**0.5]]
        assert np.allclose((found.directions - stated + 1) % 360, 1, atol=1e-4)


def test_published_transfer_functions_keep_their_values(data):
    found = read_sofa(path := data / "paths/sofa/HRTF_FourPointHorPlane_r100cm.sofa")
    with h5py.File(path) as file:
        hertz, stated = file["N"][:-1], (file["Data.Real"][:] - 1j * file["Data.Imag"][:])[..., :-1]
    got = frequency_response(found.taps, hertz, found.sample_rate) * np.exp(
        -2j * np.pi * found.delays[..., None] * hertz
    )
    assert np.allclose(got, stated)


def test_a_file_that_was_never_filled_is_refused(data):
    with pytest.raises(FileError, match="fill values"):
        read_sofa(data / "paths/sofa/dechorate_prova_srir_unfilled.sofa")
