import base64
import io
import json
import shutil

import numpy as np
import pytest
import soundfile

import dpanc
from dpanc.formats.audio import write_audio
from dpanc.metrics import measure
from dpanc.report.figures import banded, direction_figure, spectrograms
from dpanc.report.page import Page
from dpanc.simulation import Scene

HOSTILE = "<b>$\\oops{$&amp;"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


def opened(browser, path):
    """The page in a browser, after checking that it stands alone, loads whole, and fits a phone."""
    tab, trouble = browser.new_page(viewport={"width": 390, "height": 800}), []
    tab.on("request", lambda request: request.url.startswith(("data:", path.as_uri())) or trouble.append(request.url))
    tab.on("console", lambda message: trouble.append(message.text))
    tab.goto(path.as_uri())
    for loaded in ("image => image.decode()", "player => player.play().then(() => player.pause())"):
        tab.click("h1")
        selector = "img" if "decode" in loaded else "audio"
        tab.eval_on_selector_all(selector, f"all => Promise.all(all.map({loaded}))")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390
    assert trouble == []
    return tab


def clips(tab):
    sources = tab.eval_on_selector_all("audio", "all => all.map(one => [one.ariaLabel, one.src])")
    return {label: soundfile.read(io.BytesIO(base64.b64decode(uri.split(",")[1])))[0] for label, uri in sources}


@pytest.mark.parametrize(("channels", "before"), [(6, "Before (estimated)"), (7, "Before (measured)")])
def test_the_report_plays_the_true_reduction(cli, browser, ring, tmp_path, channels, before):
    heard = Scene(ring, "gaussian@0", "pink@100", snr=-15, duration=12).render(0)
    write_audio(tmp_path / "<i>take.wav", heard.mixture[:channels], 8000)
    options = ["--report", tmp_path / "report.html", *(["--error-channel", 6] if channels == 7 else [])]
    assert cli("design", tmp_path / "<i>take.wav", "-d", "ring6", "-k", 0, "-o", tmp_path / "a.npz", *options).code == 0
    tab = opened(browser, tmp_path / "report.html")
    assert tab.inner_text("h1") == "Filters for <i>take.wav"
    assert "predicted, not measured" in tab.inner_text("main") and tab.locator("img").count() == 3
    sounds = clips(tab)
    assert list(sounds) == [before, "After (predicted)"]
    assert np.corrcoef(sounds[before], heard.error[8000:88000])[0, 1] > 0.99  # the middle ten seconds
    assert np.corrcoef(sounds["After (predicted)"], heard.desired[-1, 8000:88000])[0, 1] > 0.9
    assert 20 * np.log10(sounds[before].std() / sounds["After (predicted)"].std()) == pytest.approx(15, abs=1)


def test_the_demo_shows_both_methods_working(cli, browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scores = json.loads(cli("demo", "--json").out)["methods"]
    assert all(scores[method]["nr"] > 18 and scores[method]["distortion"] < -10 for method in ("solver", "network"))
    tab = opened(browser, tmp_path / "demo" / "report.html")
    assert list(clips(tab)) == ["Before", "After: solver", "After: network", "The siren alone"]
    assert all(f"{one['nr']:.1f} dB" in tab.inner_text("dl") for one in scores.values())
    assert dpanc.FilterBank.load("demo/network.npz").method == "network"


def test_users_text_stays_text(browser, tmp_path):
    page = Page(HOSTILE, HOSTILE)
    for add in (page.heading, page.text, page.note):
        add(HOSTILE)
    page.cards({HOSTILE: HOSTILE})
    page.table([HOSTILE], [[HOSTILE]])
    page.audio({HOSTILE: np.zeros(500)}, 2000)
    page.figure(spectrograms({HOSTILE: np.zeros(500)}, 8000), HOSTILE + '"><b>')
    page.save(tmp_path / "page.html")
    tab = opened(browser, tmp_path / "page.html")
    assert tab.locator("b").count() == 0 and tab.inner_text("body").count(HOSTILE) == 11


def test_a_band_without_the_kept_sound_has_no_distortion(ring):
    heard = Scene(ring, "tone:1000@0", "pink@90", duration=1).render(0)
    centres, nr, distortion = banded(measure(np.zeros((6, 8)), ring, heard.noise, heard.desired), 1)
    assert centres[~np.isnan(distortion)].tolist() == [1000]
    assert np.allclose(nr[centres > 30], 0, atol=1e-3)


def test_the_polar_plot_dips_on_the_left_for_noise_on_the_left(ring):
    figure = direction_figure({"": dpanc.design_fixed(ring, keep=0, noise_from=90)})
    figure.draw_without_rendering()
    axes = figure.axes[0]
    angles, levels = axes.lines[0].get_data()
    assert np.rad2deg(angles[levels.argmin()]) == pytest.approx(90, abs=2) and abs(levels[0]) < 1
    (ahead_x, ahead_y), (left_x, left_y) = axes.transData.transform([(0, 0), (np.pi / 2, 0)])
    assert left_x < ahead_x and left_y < ahead_y
