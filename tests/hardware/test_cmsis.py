"""The exported tables, compiled, and run through Arm's own filters."""

import ctypes
import re

import cmsisdsp
import numpy as np
import pytest
from scipy.signal.windows import tukey

import dpanc
from dpanc.device.presets import ring as ring_of
from dpanc.dsp.spectra import in_band
from dpanc.experiments.cases import Cases, paper_layouts
from dpanc.hardware.export import export
from dpanc.hardware.export.fixed_point import FixedBank
from dpanc.simulation import Corpus

from .c_rig import compile_c

TYPES = {"f32": ctypes.c_float, "q31": ctypes.c_int32, "q15": ctypes.c_int16}
FULL_SCALE = {"f32": 1, "q31": 2**31, "q15": 2**15}


class Tables:
    """Firmware as the header describes it."""

    def __init__(self, bank, folder):
        self.export = export(bank, "cmsis", folder, name="t")
        flags = ["-shared", "-fPIC", "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]
        self.library = ctypes.CDLL(compile_c(folder.glob("*.c"), folder / "tables.so", *flags))
        header = (folder / "dpanc_t_cmsis.h").read_text()
        self.sizes = {name: int(size) for name, size in re.findall(r"#define DPANC_T_(\w+) (\d+)", header)}

    def array(self, name, kind, *shape):
        size = np.prod([self.sizes[axis] for axis in shape])
        values = np.array((TYPES[kind] * size).in_dll(self.library, f"dpanc_t_{name}"))
        return values.reshape([self.sizes[axis] for axis in shape])

    def run(self, kind, sound):
        """The drive in the format's own numbers, for (K, N) floats."""
        length, top = self.sizes["FIR_TAPS"], FULL_SCALE[kind]
        numbers = (sound if kind == "f32" else np.clip(np.rint(sound * top), -top, top - 1)).astype(TYPES[kind])
        filtered = []
        for row, samples in zip(self.array(kind, kind, "CHANNELS", "FIR_ROW"), numbers, strict=True):
            instance = getattr(cmsisdsp, f"arm_fir_instance_{kind}")()
            state = np.zeros(length + len(samples), TYPES[kind])
            assert not getattr(cmsisdsp, f"arm_fir_init_{kind}")(instance, length, row[:length], state)
            assert not row[length:].any()
            filtered.append(getattr(cmsisdsp, f"arm_fir_{kind}")(instance, samples))
        mix = getattr(self.library, f"dpanc_t_mix_{kind}")
        mix.restype, mix.argtypes = TYPES[kind], [ctypes.c_void_p]
        columns = np.array(np.transpose(filtered), TYPES[kind], order="C")
        return np.array([mix(columns.ctypes.data + n * columns.strides[0]) for n in range(len(columns))])


@pytest.fixture(scope="module", params=[1, 33])
def awkward(request, tmp_path_factory):
    """An odd count of taps, some far above 1, beside a faint channel and an empty one."""
    taps = np.random.default_rng(3).normal(size=(4, request.param)) * np.array([[2], [0.3], [1e-4], [0]])
    taps[0, 0] = -3.7
    return taps, Tables(dpanc.FilterBank(taps, ring_of(4)), tmp_path_factory.mktemp("cmsis"))


def convolved(taps, sound):
    return sum(np.convolve(x, w)[: sound.shape[1]] for x, w in zip(sound, taps, strict=True))


@pytest.mark.parametrize("kind", TYPES)
def test_full_scale_input_never_overflows(awkward, kind):
    taps, tables = awkward
    worst = np.sign(taps[:, ::-1])  # lines every tap up
    noise = np.random.default_rng(4).uniform(-1, 1, (4, 300))
    sound = np.hstack([noise, worst, -worst, noise / 100])
    exact, drive = convolved(taps, sound), tables.run(kind, sound) / FULL_SCALE[kind]
    step = np.abs(taps).sum() * (taps.shape[1] + 2) / 2 / FULL_SCALE[kind]
    assert np.abs(exact).max() > 3 and tables.sizes["FIR_TAPS"] == max(taps.shape[1] + 1, 4)
    np.testing.assert_allclose(drive, *((exact, 0, 2e-5) if kind == "f32" else (exact.clip(-1, 1), 0, step)))


@pytest.mark.parametrize("kind", TYPES)
def test_the_vectors_are_what_cmsis_gives(awkward, kind):
    _, tables = awkward
    drive = tables.run(kind, tables.array("input", "q15", "CHANNELS", "CHECK_SAMPLES") / 2**15)
    expected = tables.array(f"expected_{kind}", kind, "CHECK_SAMPLES")
    np.testing.assert_allclose(drive, expected, 0, 1e-5)
    assert len(np.unique(expected)) > 300


@pytest.mark.parametrize("bits", [15, 31])
def test_each_channel_fills_its_range_and_no_more(bits):
    rng = np.random.default_rng(5)
    for _ in range(200):
        taps = rng.normal(size=(3, rng.integers(1, 300))) * rng.uniform(0.1, 1, (3, 1)) * 10 ** rng.uniform(-4, 1.5)
        sums = np.abs(FixedBank.of(taps, bits).taps).sum(axis=1) / 2**bits
        assert (sums < 1).all() and (sums > 0.98).all()
    for taps in (np.zeros((1, 4)), np.full((1, 4), 1e-30), np.ones((1, 1)), np.ones((1, 65_536)) / 2**16):
        assert np.abs(FixedBank.of(taps, bits).taps).sum() < 2**bits


def q15_costs(case, folder):
    """For input peaking at −0.1 and at −40 dBFS: dB of in-band NR lost, and the noise added over that predicted."""
    ring, heard = case.device, case.scored
    bank = dpanc.design(case.observed.references, 8000, ring, keep=case.stated)
    tables = Tables(bank, folder)
    noise_drive, desired_drive = (
        convolved(bank.taps, part[:-1].astype(float)) for part in (heard.noise, heard.desired)
    )

    def left_at_ear(drive):
        ear = (heard.noise[-1] + np.convolve(drive, ring.secondary_path)[: len(drive)])[case.lead_in :]
        band = in_band(np.fft.rfftfreq(len(ear), 1 / 8000), ring.band)
        return np.sum(np.abs(np.fft.rfft(ear * tukey(len(ear), 0.1))[band]) ** 2)

    exact, costs = left_at_ear(noise_drive), []
    for peak, cost in zip((0.99, 0.01), (cost for cost in tables.export.costs if cost.numbers == "Q15"), strict=True):
        scale = peak / np.abs(heard.references).max()
        # All that the integers change counts as noise, saturation included.
        rounded = left_at_ear(tables.run("q15", scale * heard.references.astype(float)) / 2**15 / scale - desired_drive)
        predicted = left_at_ear(0 * noise_drive) * 10 ** (-cost.nr / 10) * (1 - 10 ** (-cost.nr_lost / 10))
        costs.append((10 * np.log10(rounded / exact), (rounded - exact) / predicted))
    return costs


@pytest.mark.parametrize(("sounds", "count"), [("synthetic", 6), pytest.param("recorded", 110, marks=pytest.mark.slow)])
def test_q15_costs_little_on_the_papers_scenes(ring, tmp_path, request, sounds, count):
    corpus = Corpus.open(*([request.getfixturevalue("data") / "recordings" / "eval"] if sounds == "recorded" else []))
    cases = Cases(ring, corpus, paper_layouts(corpus, count))
    costs = [q15_costs(cases[index], tmp_path / str(index)) for index in range(count)]
    (loud, quiet), (_, over_predicted) = np.transpose(costs)
    for level, lost in (("−0.1", loud), ("−40", quiet)):
        print(f"Q15 at {level} dBFS costs {lost.mean():.2f} dB of NR, and {lost.max():.2f} dB at worst")
    print(f"At −40 dBFS its noise is {np.median(over_predicted):.2f} times what export predicts")
    assert loud.mean() < 0.5 and 0.5 < np.median(over_predicted) < 2
