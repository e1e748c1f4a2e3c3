import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest

import dpanc
from dpanc.device.presets import ring as make_ring
from dpanc.errors import DeviceError, FileError, InputError
from dpanc.methods.network import SHIPPED, Network, load_model, model_name
from dpanc.methods.network.fingerprint import fingerprint
from dpanc.metrics import directional_power
from dpanc.training.export import with_record

WEIGHTS = (0, 0.03, 0.1, 0.3, 1)
DEFAULT = SHIPPED / model_name(0.1)


def scenes(device, snr, desired):
    """The azimuth to keep, and the realizations to observe and to score."""
    for seed, noise in enumerate(["engine", "fan", "drill", "gaussian"] * 4):
        keep = 47 * seed % 360
        scene = dpanc.Scene(device, f"{desired}@{keep}", f"{noise}@{keep + 25 + 20 * seed}", duration=0.5, snr=snr)
        yield keep, *scene.realizations(seed=seed)


def mean_scores(device, cases, weight):
    banks = [taps_for(seen.references, device, keep=keep, weight=weight) for keep, seen, _ in cases]
    found = [dpanc.score(taps, device, b.noise, b.desired) for taps, (*_, b) in zip(banks, cases, strict=True)]
    return np.mean([(one.nr, one.distortion) for one in found], axis=0)


def taps_for(sound, device, rate=8000, **options):
    return dpanc.design(sound, rate, device, **{"keep": 0, "method": "network"} | options).taps


def rewritten(path, *, record=None, louder=1):
    """The default model with some of its record changed, or with louder filters."""
    proto = onnx.load(DEFAULT)
    for stored in proto.graph.initializer:
        if stored.name.startswith("bank_"):
            stored.CopyFrom(onnx.numpy_helper.from_array(louder * onnx.numpy_helper.to_array(stored), stored.name))
    path.write_bytes(with_record(proto, load_model(DEFAULT).record | (record or {})))
    return Network(model=path)


@pytest.fixture(scope="module")
def sound(ring):
    return dpanc.Scene(ring, "speech@0", "fan@90", duration=0.5).render(0).references


def test_five_small_models_are_shipped_and_free_to_use():
    assert {path.name for path in SHIPPED.glob("*.onnx")} == set(map(model_name, WEIGHTS))
    for weight in WEIGHTS:
        model = Network().model_for(weight)
        assert model.weight == weight and model.path.stat().st_size < 2.1e6
        for record in (model.record, model.record["started_from"] or model.record):
            assert record["corpus"].endswith("clips (CC BY 3.0, CC BY 4.0)")


def test_nr_falls_and_preservation_rises_with_the_weight(ring):
    cases = list(scenes(ring, -10, "gaussian"))
    nr, distortion = np.transpose([mean_scores(ring, cases, weight) for weight in WEIGHTS])
    assert (np.diff(nr) < 0).all() and (np.diff(distortion) < 0).all()
    assert nr[0] > 25.1 and nr[2] > 24.5 and distortion[2] < -15 and nr[4] > 18.8 and distortion[4] < -20.1


@pytest.mark.parametrize("weight", WEIGHTS[1:])
def test_a_talker_is_not_cancelled_when_the_noise_stops(ring, weight):
    nr, distortion = mean_scores(ring, list(scenes(ring, 30, "speech")), weight)
    assert distortion < -15 and nr > -0.5


@pytest.mark.parametrize("weight", WEIGHTS)
def test_no_input_makes_a_shipped_model_raise_the_level_outside_the_band(ring, sound, weight):
    rng, hertz = np.random.default_rng(0), np.arange(0, 4000, 5.0)
    hiss, tone = rng.standard_normal(sound.shape), np.sin(0.3 * np.arange(4000) + rng.uniform(0, 7, (6, 1)))
    for keep, odd in enumerate([sound, hiss, hiss.cumsum(1), hiss**9, tone, sound * [[1], [-1], [3], [1], [0.3], [1]]]):
        bank = dpanc.design(odd, 8000, ring, keep=50 * keep, method="network", weight=weight)
        before, after, _ = (part.sum(0) for part in directional_power(bank.taps, ring, range(0, 360, 15), hertz))
        assert not bank.notes
        for outside in (hertz < 20, hertz > 2500):
            assert after[outside].sum() < 10**0.1 * before[outside].sum()


def test_a_bank_past_the_limits_is_turned_down_unless_its_recipe_is_the_papers(ring, sound, tmp_path):
    usual = taps_for(sound, ring)
    bank = dpanc.design(sound, 8000, ring, keep=0, method=rewritten(tmp_path / "loud.onnx", louder=8))
    before, after, _ = directional_power(bank.taps, ring, range(0, 360, 15), np.arange(2500, 4000, 5.0))
    assert "turned down" in bank.notes[0] and after.sum() < 10**0.15 * before.sum()

    weak = dpanc.design(sound, 8000, replace(ring, stated_gain_limit=-20.0), keep=0, method="network")
    assert "turned down" in weak.notes[0] and np.linalg.norm(weak.taps) < 0.2 * np.linalg.norm(usual)

    paper = rewritten(tmp_path / "paper.onnx", louder=8, record={"recipe": {"name": "paper", "loss": {"boost": 0}}})
    bank = dpanc.design(sound, 8000, ring, keep=0, method=paper)
    assert "not at an ear" in bank.notes[0]
    np.testing.assert_allclose(bank.taps, 8 * usual, atol=1e-5)


def test_the_bank_depends_on_neither_level_nor_blocks_nor_sound_outside_the_band(ring, sound):
    usual, whistle = taps_for(sound, ring), sound.std() * np.sin(2.5 * np.arange(4000) + np.arange(6)[:, None])
    for same in (1e-20 * sound.astype(float), 1e20 * sound, np.array_split(sound, 7, axis=1)):
        np.testing.assert_allclose(taps_for(same, ring), usual, atol=1e-4)
    assert np.linalg.norm(taps_for(sound + whistle, ring) - usual) < 0.01 * np.linalg.norm(usual)


def test_silence_gives_no_drive(ring):
    assert not taps_for(np.zeros((6, 4000)), ring).any()


def test_a_long_recording_is_judged_by_its_loud_part(ring):
    loud, later = dpanc.Scene(ring, "gaussian@0", "fan@90", duration=4).realizations(seed=0)
    faint = 0.01 * dpanc.Scene(ring, "gaussian@0", "fan@250", duration=4).render(1).references
    taps = taps_for([faint] * 9 + [loud.references, faint[:, :100]], ring)
    assert dpanc.score(taps, ring, later.noise, later.desired).nr > 20


def test_a_dead_microphone_is_named(ring, sound):
    with pytest.raises(InputError, match=f"no sound on {ring.channel_names[2]}: use the solver"):
        taps_for(sound * (np.arange(6) != 2)[:, None], ring)


def test_a_weight_with_no_model_lists_the_others(ring, sound):
    with pytest.raises(InputError, match=r"has 0, 0\.03, 0\.1, 0\.3, 1;.*dpanc train --weight 0\.5"):
        taps_for(sound, ring, weight=0.5)


def test_a_file_or_a_folder_of_models_stands_in_for_the_shipped_ones(ring, sound, tmp_path):
    for weight in (0.3, 1):
        shutil.copy(SHIPPED / model_name(weight), tmp_path / f"mine {weight}.onnx")
    expected = taps_for(sound, ring, weight=1)
    assert np.array_equal(taps_for(sound, ring, method=Network(model=tmp_path), weight=1), expected)
    bank = dpanc.design(sound, 8000, ring, keep=0, method=Network(model=tmp_path / "mine 1.onnx"))
    assert bank.weight == 1 and np.array_equal(bank.taps, expected)
    with pytest.raises(InputError, match=r"no network for λ = 0\.3.* has 1;"):
        taps_for(sound, ring, method=Network(model=tmp_path / "mine 1.onnx"), weight=0.3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scale": 1.02}, "other responses"),
        ({"order": [1, 0, 2, 3, 4, 5]}, "other responses"),
        ({"order": [0, 1, 2, 3]}, "channels: 6 against 4"),
        ({"secondary_path": [0, 1]}, "other secondary paths"),
        ({"filter_length": 128}, "filter length: 256 against 128"),
        ({"band": (20, 1000)}, "band"),
    ],
)
def test_a_model_for_another_device_is_refused(ring, sound, change, message):
    settings = {"scale": 1, "order": range(6), "secondary_path": ring.secondary_path} | change
    positions = settings.pop("scale") * ring.field.positions[list(settings.pop("order"))]
    other = dpanc.Device.from_geometry(positions, sample_rate=8000, **settings)
    with pytest.raises(DeviceError, match=f"trained for 'ring6'.*{message}.*dpanc train .*--init"):
        taps_for(sound[: other.channels], other)


def test_a_model_fits_the_same_hardware_however_it_is_described(ring, sound):
    twin = dpanc.Device.from_geometry(ring.field.positions, secondary_path=ring.secondary_path[:4], sample_rate=8000)
    for same in (twin, make_ring(feedback=True)):
        assert np.array_equal(taps_for(sound, same), taps_for(sound, ring))


def test_a_direction_that_was_never_measured_is_refused(ring, sound, tmp_path):
    azimuths, hertz = np.arange(0, 91, 15), np.fft.rfftfreq(64, 1 / 8000)
    paths = np.roll(np.fft.irfft(ring.responses(azimuths, hertz)), 32, axis=-1)
    quarter = dpanc.Device.from_responses(
        azimuths, references=paths[:, :-1], error=paths[:, -1], secondary_path=ring.secondary_path, sample_rate=8000
    )
    method = rewritten(tmp_path / "quarter.onnx", record={"device": fingerprint(quarter)})
    assert taps_for(sound, quarter, method=method, keep=30).any()
    with pytest.raises(DeviceError, match="200° lies in the gap"):
        taps_for(sound, quarter, method=method, keep=200)


def test_a_damaged_model_is_refused(ring, sound, tmp_path):
    whole, bare = DEFAULT.read_bytes(), onnx.load(DEFAULT)
    del bare.metadata_props[:]
    middle = len(whole) // 2
    zeroed = whole[:middle] + bytes(4096) + whole[middle + 4096 :]
    methods = [rewritten(tmp_path / f"{key}.onnx", record={key: "x"}) for key in ("device", "recipe", "weight")]
    for index, content in enumerate([b"", b"<html>", whole[:middle], zeroed, bare.SerializeToString()]):
        (tmp_path / f"{index}.onnx").write_bytes(content)
        methods.append(Network(model=tmp_path / f"{index}.onnx"))
    for method in methods:
        with pytest.raises(FileError, match="is damaged or was not made by dpanc train"):
            taps_for(sound, ring, method=method)
    with pytest.raises(FileError, match="cannot read"):
        taps_for(sound, ring, method=Network(model=tmp_path / "absent.onnx"))
    with pytest.raises(FileError, match="upgrade dpanc"):
        taps_for(sound, ring, method=rewritten(tmp_path / "new.onnx", record={"version": 99}))


def test_inference_needs_nothing_of_the_train_extra():
    program = (
        "import sys; sys.modules.update(torch=None, onnx=None, onnxscript=None); import dpanc, numpy;"
        "sound = numpy.random.default_rng(0).standard_normal((6, 4000));"
        "assert dpanc.design(sound, 8000, dpanc.Device.load('ring6'), keep=0, method='network').taps.any()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
