import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import j0

import dpanc
from dpanc import Device
from dpanc.device.presets import ring as make_ring
from dpanc.formats.audio import write_audio
from dpanc.hardware.check import check_device, leads, separability
from dpanc.hardware.check_mistakes import likely_mistakes
from dpanc.hardware.check_wiring import Faults, check_wiring
from dpanc.simulation import Scene

from ..audio_files import read_audio

AZIMUTHS = np.arange(0, 360, 15.0)


@pytest.fixture(scope="module")
def checked(ring):
    return check_device(ring, latency=100e-6)


@pytest.fixture(scope="module")
def sound(ring):
    return Scene(ring, desired="speech@0", noise=["pink@100"], snr=-10, duration=1.5).render(0)


def measured(ring, *, error_delay=0.0, turn=1, **settings):
    times = np.arange(128) - 48 + (ring.field.leads(AZIMUTHS) - np.append(np.zeros(6), error_delay))[..., None] * 8000
    taps = np.sinc(times) * np.exp(-((times / 9) ** 2))
    return Device.from_responses(
        turn * AZIMUTHS, references=taps[:, :-1], error=taps[:, -1], sample_rate=8000, **settings
    )


def test_the_rings_margin_and_resolution_are_those_of_its_geometry(checked):
    assert np.allclose(checked.margins[[0, 2]], (0.2 * np.cos([0, np.pi / 6]) - 0.06) / 343, atol=3e-6)
    assert np.allclose([checked.resolution[hertz] for hertz in (500, 1000, 2000)], [36, 18, 9], atol=0.6)
    assert np.allclose(checked.by_latency.values, np.arange(11) * 10e-6)
    assert likely_mistakes(checked) == []


def test_separability_on_a_dense_ring_is_a_bessel_function():
    hertz = np.array([300.0, 1500])
    wanted = abs(j0(2 * 2 * np.pi * hertz / 343 * 0.2 * np.sin(np.deg2rad(AZIMUTHS[:, None]) / 2)))
    assert np.allclose(separability(make_ring(32), 0, AZIMUTHS, hertz), wanted, atol=1e-6)


def test_measured_leads_match_the_geometry_whatever_the_polarity(ring):
    device = measured(ring)
    inverted = replace(device.field, impulse_responses=device.field.impulse_responses * np.c_[[-1, 1, 1, 1, 1, 1, 1]])
    assert np.allclose(leads(replace(device, field=inverted), AZIMUTHS), leads(ring, AZIMUTHS), atol=1e-6)


def test_the_best_figures_hold_on_signals(ring, checked):
    scene = Scene(ring, desired="gaussian@0", noise=["gaussian@90"], snr=-10, duration=2).render(0)
    got = dpanc.score(dpanc.design_fixed(ring, keep=0, noise_from=90).taps, ring, scene.noise, scene.desired)
    assert checked.by_direction.nr[6] == pytest.approx(got.nr, abs=1)
    assert checked.by_taps.distortion[-1] < checked.by_taps.distortion[0] - 5


def test_latency_costs_little_until_the_margin_is_spent():
    pair = Device.from_geometry(
        [[0.1, 0], [0, 0.1], [-0.1, 0], [0, -0.1]], secondary_path=[0, 1], sample_rate=8000, filter_length=32
    )
    found = check_device(pair)
    nr, margin = found.by_latency.nr, round(found.margins.min() / 10e-6)
    assert nr[margin // 2] > nr[0] - 1.5
    assert nr[-1] < nr[0] - 4


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda ring: measured(ring, error_delay=-1e-3), "lag the error microphone from every side"),
        (lambda ring: measured(ring, turn=-1, channel_names=["a", "b-L", "c-L", "d", "e-R", "f-R"]), "`clockwise`"),
        (lambda ring: replace(ring, secondary_paths=np.eye(1, 41, 40)), "sound card's latency"),
        (lambda ring: replace(ring, secondary_paths=ring.secondary_paths * 32768), "digital units"),
        (
            lambda _: Device.from_geometry([[0.1, 0], [0.1, 0], [-0.1, 0]], sample_rate=8000),
            "0 and channel 1 hear the same",
        ),
    ],
)
def test_a_likely_mistake_is_named(ring, make, message):
    assert message in " ".join(likely_mistakes(check_device(make(ring).with_filter_length(16), latency=0)))


@pytest.mark.parametrize(
    ("order", "gains", "dead", "faults"),
    [
        ([0, 1, 2, 3, 4, 5], [1.1, 0.9, 1, 1, 1.2, 1], (), Faults()),
        ([0, 1, 3, 2, 4, 5], [1, 1, 1, 1, 1, 1], (), Faults(((2, 3),))),
        ([0, 1, 2, 3, 4, 5], [1, -1, 1, 1, 1, 1], (), Faults(inverted=(1,))),
        ([0, 2, 1, 3, 4, 5], [0, 1, 1, 1, -1, 1], (0,), Faults(((1, 2),), (4,))),
    ],
)
def test_wiring_faults_are_found(ring, sound, order, gains, dead, faults):
    found = check_wiring(sound.references[order] * np.c_[gains], 8000, ring)
    assert (found.dead, found.faults) == (dead, faults)


def test_a_swap_that_its_mirror_image_explains_as_well_is_given_with_it(ring, sound):
    found = check_wiring(sound.references[[0, 5, 2, 3, 4, 1]], 8000, ring)
    assert {found.faults, *found.rivals} == {Faults(((1, 5),)), Faults(((2, 4),))}
    assert "; or else" in found.findings(ring)[0]


def test_swaps_that_the_sound_cannot_show_are_not_ruled_out(ring, sound):
    sideways = Scene(ring, desired="pink@90", duration=1).render(0).references
    found = check_wiring(sideways[[0, 2, 1, 3, 4, 5]], 8000, ring)
    assert found.undecided == ((0, 3), (1, 2), (4, 5))
    assert "channel 1 and channel 2" in found.caveats(ring)[0]
    assert check_wiring(sound.references, 8000, ring).caveats(ring) == []


def test_a_microphone_that_only_hisses_is_dead_and_the_error_microphone_is_checked_too(ring, sound):
    heard = sound.references.copy()
    heard[4] = np.random.default_rng(0).normal(0, heard.std(), heard.shape[1])
    found = check_wiring(heard, 8000, ring, error=-sound.error)
    assert (found.dead, found.faults) == ((4,), Faults(inverted=(6,)))


def test_real_recordings_raise_no_false_alarm(data):
    square = Device.from_geometry(np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) * 0.02285, sample_rate=16_000)
    for path in (data / "arrays/respeaker4").glob("*.wav"):
        heard, rate = read_audio(path)
        assert check_wiring(heard, rate, square).findings(square) == []
        assert check_wiring(heard * np.c_[[1, 1, -1, 1]], rate, square).faults == Faults(inverted=(2,))
        swapped = check_wiring(heard[[1, 0, 2, 3]], rate, square)
        assert Faults(((0, 1),)) in (swapped.faults, *swapped.rivals)


def test_the_command_reports_a_recordings_faults(cli, tmp_path, sound):
    write_audio(tmp_path / "r.wav", sound.references * np.c_[[1, 1, -1, 1, 1, 1]], 8000)
    done = cli("device", "check", "ring6", tmp_path / "r.wav", "--latency", 10, "--taps", 32, "--json")
    result = json.loads(done.out)
    assert result["findings"] == ["channel 2 is inverted. Check the wiring."]
    assert result["by_taps"]["values"] == [1, 2, 4, 8, 16, 32, 64]


def test_a_device_with_gaps_and_no_loudspeaker_still_gets_its_page(cli, tmp_path, ring):
    whole = measured(ring, name="<b>$x$")
    half = replace(whole.field, azimuths=AZIMUTHS[:9], impulse_responses=whole.field.impulse_responses[:9])
    replace(whole, field=half).save(tmp_path / "d.toml")
    assert (
        "would overwrite" in cli("device", "check", tmp_path / "d.toml", "--report", tmp_path / "d.responses.npz").err
    )
    done = cli("device", "check", tmp_path / "d.toml", "--report", tmp_path / "d.html")
    assert "120..360" in done.out and "no secondary path" in done.out
    assert "&lt;b&gt;$x$" in (tmp_path / "d.html").read_text(encoding="utf-8")
