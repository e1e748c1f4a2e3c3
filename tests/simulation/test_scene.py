import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

from dpanc import Device
from dpanc.device.presets import ring as make_ring
from dpanc.errors import InputError
from dpanc.simulation import Hardware, Outage, Room, Scene, Source, as_sound


def level(samples):
    return 10 * np.log10(np.mean(np.square(samples, dtype=float), axis=-1))


def tone_model(heard, hertz, rate, leads):
    """A tone with the ear's amplitude and phase, reaching each channel `leads` seconds sooner."""
    seconds = np.arange(heard.shape[1]) / rate
    phases = 2 * np.pi * hertz * (seconds + leads)
    cosine, sine = np.linalg.lstsq(np.stack([np.cos(phases[-1]), np.sin(phases[-1])], axis=1), heard[-1])[0]
    return cosine * np.cos(phases) + sine * np.sin(phases)


def ring_leads(azimuths):
    radii = np.array([0.2] * 6 + [0])[:, None]
    return radii / 343 * np.cos(np.deg2rad(azimuths - 60 * np.arange(7)[:, None]))


@pytest.mark.parametrize("microphone", range(6))
def test_the_nearest_microphone_hears_a_source_first(ring, microphone):
    heard = Scene(ring, noise=f"gaussian@{60 * microphone}", duration=0.5).render().mixture
    lags = [signal.correlate(channel, heard[-1]).argmax() - 3999 for channel in heard[:-1]]
    assert (np.argmin(lags), min(lags), max(lags)) == (microphone, -5, 5)  # 0.2 m is 4.66 samples


@pytest.mark.parametrize("rate", [8000, 44100])
@pytest.mark.parametrize("hertz", [53, 997, 2470])
def test_fractional_delays_hold_across_chunks(rate, hertz):
    scene = Scene(make_ring(6, rate), f"tone:{hertz}@37", sensor_snr=None, duration=70_000 / rate)
    heard = scene.render().desired
    assert np.all(level(heard - tone_model(heard, hertz, rate, ring_leads(37))) - level(heard) < -60)


def test_broadband_delays_match_a_long_sinc(ring):
    heard = Scene(ring, "gaussian@37", sensor_snr=None, duration=9).render().desired
    taps = np.arange(-200, 201)
    for channel, lead in zip(heard, ring_leads(37)[:, 0] * 8000, strict=True):
        exact = signal.fftconvolve(heard[-1], np.sinc(taps + lead) * np.exp(-(((taps + lead) / 50) ** 2)), "same")
        assert level((channel - exact)[200:-200]) - level(channel) < -60


@pytest.mark.parametrize(("speed", "duration"), [(20, 9), (-720, 1)])
def test_a_moving_source_has_the_delays_of_each_moment(ring, speed, duration):
    scene = Scene(ring, f"tone:2400@100,speed={speed}", sensor_snr=None, duration=duration)
    heard, seconds = scene.render().desired, np.arange(8000 * duration) / 8000
    # What reaches a microphone now passes the ear a little later, and set out from where the source then is.
    leads = ring_leads(100 + speed * (seconds + ring_leads(100 + speed * seconds)))
    doppler = 1 + np.gradient(leads, seconds, axis=1)  # sound that is pressed together in time is that much stronger
    assert np.all(level(heard - doppler * tone_model(heard, 2400, 8000, leads)) - level(heard) < -55)


def test_a_near_source_is_louder_at_the_near_microphone(ring):
    heard = level(Scene(ring, "gaussian@0,distance=0.5", duration=1).render().desired)
    assert heard[[0, 3]] - heard[-1] == pytest.approx(20 * np.log10([0.5 / 0.3, 0.5 / 0.7]), abs=0.05)


def test_a_measured_device_convolves_with_its_responses():
    references = np.random.default_rng(0).standard_normal((2, 3, 300))
    error = np.pad([[1.0], [0.5]], ((0, 0), (7, 292)))
    device = Device.from_responses([0, 90], references=references, error=error, sample_rate=16000)
    heard = Scene(device, "pink@90", duration=3).render().desired
    for channel, response in zip(heard[:-1], references[1], strict=True):
        exact = signal.fftconvolve(2 * heard[-1, 7:], response)[300 : 48000 - 7]
        assert level(channel[300:-7] - exact) - level(exact) < -55


@pytest.mark.parametrize(("snr", "desired", "noise"), [(-10, -40, -30), (5, -30, -35)])
@pytest.mark.parametrize("duration", [0.5, 40])
def test_levels_are_exact_in_each_realization(ring, snr, desired, noise, duration):
    for one in Scene(ring, "speech@0", "hammer@90", snr=snr, sensor_snr=None, duration=duration).realizations():
        assert (level(one.desired[-1]), level(one.noise[-1])) == pytest.approx((desired, noise), abs=0.01)


def test_sensor_noise_is_independent_and_below_each_channel(ring):
    scene = Scene(ring, "speech@0", "engine@90", hardware=Hardware(gains=[6, 0, -20, 0, 0, 0]), duration=9)
    noisy, clean = scene.render(), replace(scene, sensor_snr=None).render()
    hiss = noisy.noise - clean.noise
    assert level(clean.mixture) - level(hiss) == pytest.approx(30, abs=0.15)
    assert np.abs(np.corrcoef(hiss) - np.eye(7)).max() < 0.03
    assert np.array_equal(noisy.desired, clean.desired)


@pytest.mark.parametrize(("full_band", "top"), [(False, 2500), (True, 3600)])
def test_sound_keeps_to_the_band(ring, full_band, top):
    mixture = Scene(ring, noise="gaussian@0", duration=9, full_band=full_band).render().mixture
    hertz, power = signal.welch(mixture[0], 8000, nperseg=2048)
    assert power[hertz > top + 20].sum() < 1e-6 * power.sum()
    assert power[(hertz > top - 200) & (hertz < top - 30)].mean() == pytest.approx(power[20:200].mean(), rel=0.15)


def test_realizations_are_independent_and_seeds_repeat(ring):
    scene = Scene(ring, "gaussian@0", "pink@90", duration=2)
    first, second = scene.realizations([3, 4])
    assert abs(np.corrcoef(first.desired[0], second.desired[0])[0, 1]) < 0.05
    assert abs(np.corrcoef(first.noise[0], second.noise[0])[0, 1]) < 0.15
    assert np.array_equal(pickle.loads(pickle.dumps(scene)).realizations([3, 4])[1].mixture, second.mixture)
    assert not np.allclose(scene.realizations([3, 5])[1].mixture, second.mixture)


def test_a_scene_opens_with_no_transient(ring):
    heard = Scene(ring, "gaussian@0", room=Room(rt60=0.4), duration=1).realizations(count=16)
    opening, later = (
        level(np.concatenate([one.desired[-1, cut] for one in heard])) for cut in (slice(160), slice(None))
    )
    assert opening == pytest.approx(later, abs=0.6)


def test_sources_start_and_stop_at_their_own_level(ring):
    noises = ["tone:500@90,start=1,stop=5", "tone:700@180,start=6,stop=7,level=-12"]
    noise = Scene(ring, noise=noises, sensor_snr=None, duration=13).render().noise[-1]
    each_second = level(noise.reshape(13, 8000)[:, 400:-400] + 1e-12)
    assert each_second[1:5] == pytest.approx(each_second[6] + 12, abs=0.1)
    assert each_second[[0, 5, *range(7, 13)]].max() < -100
    assert level(noise) + 10 * np.log10(13 / 5) == pytest.approx(-30, abs=0.01)
    assert np.abs(np.diff(noise[:44000], 2)).max() < 0.16 * np.abs(noise).max()  # a click would pass (2π 500 / 8000)²


def test_blocks_are_the_whole_scene(ring):
    scene = Scene(ring, "speech@0", ["fan@90,speed=30,start=3", "wind@200,stop=5"], duration=10)
    blocks = list(scene.blocks(7))
    assert len(blocks) > 2
    assert np.array_equal(np.concatenate([block.mixture for block in blocks], axis=1), scene.render(7).mixture)


def peak_memory(ring, minutes):
    kinds = ["engine", "fan", "wind", "drill"]
    noises = [
        Source(as_sound(kinds[turn % 4]), 77.0 * turn, start=30 * turn, stop=30 * turn + 30, speed=20 * (turn % 2))
        for turn in range(2 * minutes)
    ]
    tracemalloc.start()
    samples = 0
    for block in Scene(ring, "speech@0", noises, duration=60 * minutes).blocks():
        assert np.isfinite(block.mixture).all()
        samples += len(block)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert samples == 60 * minutes * 8000
    return peak


@pytest.mark.parametrize("minutes", [6, pytest.param(60, marks=pytest.mark.slow)])
def test_memory_does_not_grow_with_the_duration(ring, minutes):
    assert peak_memory(ring, minutes) < 1.2 * peak_memory(ring, 2) < 40e6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"noise": []}, "1 to 10,000 sources"),
        ({"noise": ["fan@0"] * 501}, "at most 500"),
        ({"duration": 0}, "duration must be"),
        ({"duration": float("nan")}, "duration must be"),
        ({"duration": 1e9}, "duration must be"),
        ({"duration": 80_000}, "use Scene.blocks"),
        ({"snr": float("nan")}, "snr must be within"),
        ({"seed": -1}, "a seed is"),
        ({"noise": "fan@0,start=5"}, "after the scene ends"),
        ({"noise": "fan@0,distance=0.1"}, "among the microphones"),
        ({"noise": "tone:3000@0"}, "no sound between 20 and 2500 Hz"),
        ({"noise": "tone:5000@0"}, "between 0 and 4000 Hz"),
        ({"noise": "fan@90,distance=3", "room": Room()}, "outside the room"),
        ({"noise": "fan@0,distance=2.7,speed=30", "room": Room()}, "outside the room"),
        ({"room": Room(position=(0.1, 2, 1))}, "microphone is outside"),
        ({"hardware": Hardware(gains=[1, 2])}, "give 6 gains"),
        ({"hardware": Hardware(outages=[Outage(channels=[6])])}, "use 0 to 5"),
        ({"hardware": Hardware(device=make_ring(4))}, "true device must have"),
    ],
)
def test_what_cannot_be_rendered_is_refused(ring, settings, message):
    with pytest.raises(InputError, match=message):
        Scene(ring, **{"noise": "fan@0"} | settings).render()
