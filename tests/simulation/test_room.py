import numpy as np
import pyroomacoustics as pra
import pytest
from scipy import signal

from dpanc import Device
from dpanc.errors import InputError
from dpanc.simulation import Room, Scene

HERTZ = np.linspace(50, 2500, 200)


def response(taps, lead):
    return taps @ np.exp(-2j * np.pi * np.outer(np.arange(taps.shape[-1]) - lead, HERTZ) / 8000)


def error_db(found, wanted):
    return 10 * np.log10(np.sum(np.abs(found - wanted) ** 2) / np.sum(np.abs(wanted) ** 2))


def test_responses_match_those_of_pyroomacoustics(ring):
    room = Room((6, 5, 3), 0.25, (3.1, 2.4, 1.4))
    absorption, _ = pra.inverse_sabine(0.25, room.size, c=343)
    box = pra.ShoeBox(room.size, fs=8000, materials=pra.Material(absorption), max_order=room.order)
    box.add_source([3.1 + 1.5 * np.cos(1), 2.4 + 1.5 * np.sin(1), 1.4])
    box.add_microphone_array((np.vstack([ring.field.positions, np.zeros(3)]) + room.position).T)
    pra.constants.set("rir_hpf_enable", False)
    box.compute_rir()
    pra.constants.set("rir_hpf_enable", True)
    theirs = np.stack([response(1.5 * heard[0], 40 + 1.5 / 343 * 8000) for heard in box.rir])
    reflections = response(room.reflections(ring, np.rad2deg(1), 1.5, lead=40, tail=2100), 40)
    assert error_db(reflections + ring.responses(np.rad2deg(1), HERTZ, distance=1.5)[0], theirs) < -40


def test_a_scene_is_its_direct_sound_through_the_reflections(ring):
    room = Room()
    heard = Scene(ring, "gaussian@30", room=room, duration=6).render()
    reflections = room.reflections(ring, 30, 1.5, lead=40, tail=2440)
    exact = signal.fftconvolve(heard.direct[-1:], reflections)[:, 40:48000]
    assert error_db((heard.desired - heard.direct)[:, 2500:-40], exact[:, 2500:]) < -50


def test_sound_dies_away_in_about_the_reverberation_time(ring):
    noise = Scene(ring, noise="gaussian@30,stop=1", room=Room(rt60=0.5), sensor_snr=None, duration=2).render().noise
    early, late = (10 * np.log10(np.mean(noise[:, at : at + 400] ** 2)) for at in (8200, 10200))
    assert 60 * 0.25 / (early - late) == pytest.approx(0.5, rel=0.3)


def test_a_slow_source_sounds_like_a_still_one(ring):
    still, moving = (
        Scene(ring, f"gaussian@30,speed={speed}", room=Room(rt60=0.2), duration=1).render() for speed in (0, 1e-3)
    )
    assert error_db(moving.desired, still.desired) < -50
    assert error_db(moving.direct, still.direct) < -50


def test_a_measured_device_hears_reflections_through_its_responses():
    azimuths = np.arange(0, 360, 15)
    facing = np.stack([np.ones(24), np.abs(azimuths - 180) < 90], axis=1)  # the second one hears only from behind
    device = Device.from_responses(azimuths, references=facing[..., None], error=np.ones((24, 1)), sample_rate=8000)
    room = Room((6, 5, 3), 0.2, (1, 2.5, 1.5))
    all_round, behind, ear = room.reflections(device, 0, 1.5, lead=40, tail=1700)
    free = room.reflections(Device.from_geometry([[0, 0]], sample_rate=8000), 0, 1.5, lead=40, tail=1700)[-1]
    assert error_db(all_round, free) < -60 > error_db(ear, free)
    assert np.abs(behind).argmax() == 40 + round(2 / 343 * 8000)  # from the wall 1 m behind
    assert np.sum(behind**2) < 0.7 * np.sum(free**2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rt60": 0.05}, "rt60 of 0.12 to 1.3 s"),
        ({"rt60": 300}, "rt60 of 0.12 to 1.3 s"),
        ({"size": (6000, 5000, 3000)}, "metres"),
        ({"position": (7, 1, 1)}, "within the room"),
    ],
)
def test_an_impossible_room_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Room(**settings)
