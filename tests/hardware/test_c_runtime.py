"""The exported runtime against the Python one, and against plain convolution."""

import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from dpanc import Device, FilterBank
from dpanc.device.presets import ring as ring_of
from dpanc.hardware.export import export
from dpanc.hardware.frames import Frame
from dpanc.streaming.runtime import Runtime

from .c_rig import SANITIZED, STRICT, Firmware, compile_c


@pytest.fixture(scope="module")
def firmware(solved, tmp_path_factory):
    return Firmware(solved, tmp_path_factory.mktemp("firmware"))


@pytest.fixture(scope="module")
def sound(street):
    return street.render(1).references[:, :6000]


def compared(firmware, bank, *events, limit=1.0):
    """Run references, and lists of one (K, L) bank, through both runtimes. They must agree within 1e-5."""
    runtime = Runtime(bank.device, length=bank.taps.shape[1], limit=limit)
    runtime.load(bank.taps)
    parts = [runtime.load(*event) if isinstance(event, list) else runtime.process(event) for event in events]
    sent = (Frame(*event, bank.sample_rate).encode() if isinstance(event, list) else event for event in events)
    played = firmware.play(*sent)
    np.testing.assert_allclose(played.drive, np.concatenate([part for part in parts if part is not None]), 0, 1e-5)
    assert played.rejected == 0 and played.limited == runtime.limited_samples
    return played


def convolved(taps, sound):
    return sum(np.convolve(x, w)[: sound.shape[1]] for x, w in zip(sound, taps, strict=True))


def test_it_is_a_convolution_once_it_has_faded_in(firmware, solved, sound):
    drive = compared(firmware, solved, 4 * sound).drive
    np.testing.assert_allclose(drive[3000:], convolved(solved.taps, 4 * sound)[3000:], 0, 1e-5)
    assert drive.std() > 0.05


def test_a_swap_is_a_linear_cross_fade(firmware, solved, sound):
    other = -solved.taps[:, :101] / 2
    drive = compared(firmware, solved, 4 * sound[:, :4000], [other], 4 * sound[:, 4000:]).drive
    share = np.clip((np.arange(6000) - 3999) / 64, 0, 1)
    blend = (1 - share) * convolved(solved.taps, 4 * sound) + share * convolved(other, 4 * sound)
    np.testing.assert_allclose(drive[3000:], blend[3000:], 0, 1e-5)


def test_swaps_in_the_middle_of_a_fade(firmware, solved, sound):
    first, *parts = np.split(4 * sound, [1, 20, 500, 501, 530, 563, 627], axis=1)
    banks = [[np.roll(solved.taps, shift, axis=0)] for shift in range(len(parts))]
    played = compared(firmware, solved, first, *(event for pair in zip(banks, parts, strict=True) for event in pair))
    assert played.accepted == 7


def test_an_interrupt_never_sees_half_a_bank(tmp_path):
    first, second = np.zeros((2, 2, 65))
    first[0, 0] = second[1, 64] = 0.5
    export(FilterBank(first, ring_of(2)), "c", tmp_path, name="test")
    sources = [Path(__file__).with_name("interrupts.c"), tmp_path / "dpanc.c", tmp_path / "dpanc_test.c"]
    program = compile_c(sources, tmp_path / "interrupts", f"-I{tmp_path}", "-O2")
    frames = b"".join(Frame(taps, 8000).encode() for taps in (first, second))
    assert subprocess.run([program], input=frames, timeout=300).returncode == 0


def test_the_limiter(firmware, solved, sound):
    played = compared(firmware, solved, 30 * sound[:, :2000], sound[:, 2000:4000], [40 * solved.taps], sound[:, 4000:])
    assert played.limited > 100 and np.abs(played.drive).max() == 1
    assert np.abs(played.drive[4500:]).max() < 3 * np.abs(sound).max()


@pytest.mark.parametrize("fault", [np.nan, -np.inf, 1e20, 0.0])
def test_a_faulty_microphone_mutes_only_a_bank_that_uses_it(firmware, solved, sound, fault):
    broken = 4 * sound
    broken[2, 1000:1100] = broken[2, 4000:4100] = fault
    without = solved.taps * (np.arange(6) != 2)[:, None]
    drive = compared(firmware, solved, broken[:, :3000], [without], broken[:, 3000:]).drive
    assert not drive[1020:1350].any() and drive[1400:].all()


def test_a_microphone_that_hisses_around_an_offset_is_dead(firmware, solved, sound):
    broken = 4 * sound
    broken[2, 1000:] = 0.1 + 1e-6 * np.random.default_rng(0).normal(size=5000)
    drive = compared(firmware, solved, broken).drive
    assert drive[900:1000].all() and not drive[1020:].any()


def test_a_runaway_drive_is_muted_until_a_sane_bank_comes(firmware, solved, sound):
    parts = np.split(sound, [1000, 3000], axis=1)
    drive = compared(firmware, solved, parts[0], [100 * solved.taps], parts[1], [solved.taps], parts[2]).drive
    assert not drive[1100:3000].any() and drive[3500:].all()


def test_nan_is_caught_under_fast_math(solved, sound, tmp_path):
    broken = sound.copy()
    broken[0, 1000] = np.nan
    compared(Firmware(solved, tmp_path, flags=["-O3", "-ffast-math"]), solved, broken)


def test_feedback_is_neutralised(echoing_ring, solved, sound, tmp_path):
    # Turned down, so that replaying a closed loop's references does not let rounding errors grow.
    bank = FilterBank(solved.taps / 4, echoing_ring)
    clean = convolved(bank.taps, 8 * sound)
    loop = Runtime(echoing_ring)
    loop.simulate_feedback(echoing_ring.feedback_paths)
    loop.load(bank.taps)
    played = loop.process(8 * sound)
    heard = 8 * sound + [np.convolve(played, path)[:6000] for path in echoing_ring.feedback_paths]
    drive = compared(Firmware(bank, tmp_path), bank, heard.astype("f4")).drive
    np.testing.assert_allclose(drive[3000:], clean[3000:], 0, 1e-5)
    assert np.abs(convolved(bank.taps, heard) - clean).max() > 1e-2


@pytest.mark.parametrize(("channels", "length", "rate"), [(1, 1, 8000), (2, 33, 16_000), (3, 1536, 48_000)])
def test_other_sizes_and_rates(channels, length, rate, tmp_path):
    rng = np.random.default_rng(length)
    bank = FilterBank(rng.normal(size=(channels, length)) / np.sqrt(length), ring_of(channels, rate))
    first, second = rng.normal(size=(2, channels, 3000)).astype("f4") / 8
    drive = compared(
        Firmware(bank, tmp_path, limit=0.125), bank, first, [bank.taps[::-1] / 3], second, limit=0.125
    ).drive
    assert np.abs(drive).max() == 0.125


def test_the_exported_check_passes_and_can_fail(echoing_ring, solved, tmp_path):
    export(FilterBank(solved.taps / 2, echoing_ring), "c", tmp_path)

    def check():
        program = compile_c(tmp_path.glob("*.c"), tmp_path / "check", "-DDPANC_CHECK_MAIN", *SANITIZED)
        return subprocess.run([program], capture_output=True, text=True)

    passed = check()
    assert (passed.returncode, passed.stdout) == (0, "0 of 1024 samples are wrong\n")
    runtime = tmp_path / "dpanc.c"
    runtime.write_text(runtime.read_text().replace("channel->heard - echo", "channel->heard + echo"))
    assert check().returncode == 1


def test_the_runtime_calls_nothing_but_memcpy_and_memset(firmware):
    folder = firmware.program.parent
    built = compile_c(
        [folder / "dpanc.c"], folder / "dpanc.o", "-c", "-O2", "-fno-stack-protector", "-U_FORTIFY_SOURCE"
    )
    needed = subprocess.run(["nm", "-u", "-j", built], capture_output=True, text=True, check=True).stdout.split()
    assert set(needed) <= {"memcpy", "memset"}


@pytest.mark.parametrize("format", ["c", "cmsis"])
def test_names_cannot_break_out_of_comments_or_identifiers(format, tmp_path):
    nasty = ["*/ #error out /*", "line\n#error out", "joined *\\\n/ #error out", "trigraph ??/", "\u202e ä \0 {{ 1 }}"]
    device = Device.from_geometry(np.eye(5, 2) / 9, sample_rate=8000, secondary_path=[1], name=nasty[0])
    bank = FilterBank(np.ones((5, 3)), replace(device, channel_names=tuple(nasty)), method=nasty[1])
    done = export(bank, format, tmp_path, name="../9 left-ear; */ é\n")
    assert {path.parent for path in done.files} == {tmp_path} and done.files[0].name.startswith("dpanc_9_left_ear")
    subprocess.run(["cc", *STRICT, "-fsyntax-only", *tmp_path.glob("*.c")], check=True)
