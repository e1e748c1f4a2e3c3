import logging
import pickle

import numpy as np
import pytest
import soundfile

from dpanc.errors import DpancError, FileError, InputError
from dpanc.simulation import GROUPS, Corpus, Recordings, Scene, Source


def write(path, hertz=500, seconds=1.0, rate=8000):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate), rate)


def touch(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8", newline="")


def listing(corpus):
    return {clip.path.name: (clip.group, clip.label, clip.recording) for clip in corpus.clips}


def pitches(sound, draws=30):
    rng = np.random.default_rng(0)
    return {2 * int(np.abs(np.fft.rfft(sound.draw(4000, 8000, rng)[0])).argmax()) for _ in range(draws)}


def data_sets(folder, ids):
    """The three sets that come from Freesound, all cut from the same recordings."""
    touch(
        folder,
        {
            "US/metadata/UrbanSound8K.csv": "slice_file_name,fsID,fold,class\n"
            + "".join(f"{id}-4-0-{cut}.wav,{id},{1 + cut},drilling\n" for id in ids for cut in (0, 1)),
            "ESC/meta/esc50.csv": "filename,category,esc10,src_file\n"
            + "".join(f"1-{id}-A-42.wav,siren,False,{id}\n" for id in ids),
            "FSD/FSD50K.ground_truth/eval.csv": "fname,labels,mids\n" + "".join(f"{id},Drill,/m\n" for id in ids),
            "FSD/FSD50K.eval_audio/.keep": "",
        },
    )


def test_the_published_layouts(data):
    corpus = Recordings.open(data / "layouts")
    found = listing(corpus)
    assert len(found) == 17
    assert found["100648-1-0-0.wav"] == ("horn", "car_horn", "freesound:100648")
    assert found["103074-7-0-0.wav"] == ("noise", "jackhammer", "freesound:103074")
    assert found["3-120526-B-37.wav"] == ("alarm", "clock_alarm", "freesound:120526")
    assert found["30085.wav"] == ("alarm", "telephone", "freesound:30085")
    assert found["1089-134691-0001.flac"] == ("speech", "speech", "librispeech:1089")
    for clip in corpus.clips:
        alone = corpus.where(lambda other, clip=clip: other is clip).sound(clip.group)
        assert alone.draw(4000, 8000, np.random.default_rng(0)).std(axis=1).min() > 0


def test_fsd50k_gives_a_clip_its_most_specific_group(tmp_path):
    horn = "Vehicle_horn_and_car_horn_and_honking"
    rows = f'fname,labels,mids\n1,"Siren,Alarm",m\n2,"{horn},Alarm,Car",m\n3,"Doorbell,Alarm",m\n4,"Drill,Tools",m\n'
    tables = {"FSD50K.ground_truth/eval.csv": rows, "FSD50K.ground_truth/dev.csv": "fname,labels\n5,Rain\n"}
    touch(tmp_path, tables | {"FSD50K.eval_audio/1.wav": ""})
    assert [clip.group for clip in Recordings.open(tmp_path).clips] == ["siren", "horn", "alarm", "noise"]


def test_any_folder_is_grouped_by_its_names(tmp_path):
    names = ["noise/drills/a.WAV", "Speech/b.flac", "sirens/far/c.ogg", "d.wav", "._d.wav", ".git/e.wav", "notes.txt"]
    touch(tmp_path / "mine", dict.fromkeys([*names, "noise/drills/us8k_77-4-0-1.flac"], ""))
    (tmp_path / "mine/noise/loop").symlink_to(tmp_path / "mine")
    assert listing(Recordings.open(tmp_path / "mine")) == {
        "a.WAV": ("noise", "drills", "file:a"),
        "us8k_77-4-0-1.flac": ("noise", "drills", "freesound:77"),
        "b.flac": ("speech", "Speech", "file:b"),
        "c.ogg": ("siren", "far", "file:c"),
        "d.wav": ("noise", "mine", "file:d"),
    }


@pytest.mark.parametrize(
    "text",
    [
        "file,kind,class,recording_id\nx/a.wav,horn,bus,day1\n",
        "\ufeffMy clips\r\n\r\nFile;Kind; Class;Recording ID\r\nx\\a.wav;Horn ;bus;day1\r\n;;;\r\n",
    ],
)
def test_a_manifest_overrides_the_names(tmp_path, text):
    touch(tmp_path, {"manifest.csv": text})
    assert listing(Recordings.open(tmp_path)) == {"a.wav": ("horn", "bus", "day1")}


def test_a_date_is_not_taken_for_a_librispeech_name(tmp_path):
    touch(tmp_path, {"drill_12-05-2024.flac": "", "19/198/19-198-0001.flac": ""})
    assert [(clip.group, clip.licence) for clip in Recordings.open(tmp_path).clips] == [
        ("noise", ""),
        ("speech", "CC BY 4.0"),
    ]


def test_no_recording_is_in_two_splits_even_across_data_sets(tmp_path):
    data_sets(tmp_path, range(1000, 1400))
    parts = Recordings.open(tmp_path).split(0.8, 0.1, 0.1)
    recordings = [{clip.recording for clip in part.clips} for part in parts]
    assert sum(len(part.clips) for part in parts) == 1600
    assert sum(map(len, recordings)) == 400
    assert [len(part) for part in recordings] == pytest.approx([320, 40, 40], abs=16)
    alone = Recordings.open(tmp_path / "ESC").split(0.8, 0.1, 0.1)
    assert [{clip.recording for clip in part.clips} for part in alone] == recordings
    assert len(Recordings.open(tmp_path / "US").without(alone[0]).clips) == 2 * (400 - len(recordings[0]))


@pytest.mark.parametrize("first", range(10, 100, 10))
def test_a_small_corpus_has_each_group_in_each_split(tmp_path, first):
    data_sets(tmp_path, range(first, first + 3))
    for part in Recordings.open(tmp_path).split(0.8, 0.1, 0.1):
        assert (len(part.clips), part.labels("siren")) == (4, ("siren",))


def test_bad_clips_are_named_once_and_skipped(tmp_path, caplog):
    write(tmp_path / "good.wav", rate=44100)
    write(tmp_path / "silent.wav", hertz=0)
    write(tmp_path / "click.wav", seconds=0.01)
    touch(tmp_path, {"broken.wav": "not audio"})
    with caplog.at_level(logging.WARNING):
        corpus = Corpus.open(tmp_path)
        assert not caplog.text  # nothing is read yet
        assert pitches(corpus.sound("noise")) <= {498, 500, 502}
    assert [caplog.text.count(name) for name in ("broken.wav", "silent.wav", "click.wav", "good.wav")] == [1, 1, 1, 0]


def test_a_clip_that_changes_is_read_again(tmp_path):
    write(tmp_path / "a.wav", 500, seconds=2)
    sound = Corpus.open(tmp_path).sound("noise")
    assert pitches(sound) == {500}
    write(tmp_path / "a.wav", 700, seconds=2)
    assert pitches(sound) == {700}


def test_all_of_a_long_file_is_used(tmp_path):
    seconds = np.arange(160_000) / 8000
    soundfile.write(tmp_path / "long.flac", 0.5 * np.sin(2 * np.pi * np.outer([300, 0, 900], seconds)).ravel(), 8000)
    assert pitches(Corpus.open(tmp_path).sound("noise")) == {300, 900}


def test_a_clip_shorter_than_the_scene_fills_it(ring, tmp_path):
    write(tmp_path / "short.wav", seconds=0.06)
    for one in Scene(ring, Source(Corpus.open(tmp_path).sound("noise"), 0), duration=1).realizations():
        assert one.desired[-1].reshape(4, -1).std(axis=1) == pytest.approx(10**-1.5, rel=0.1)


def test_what_is_missing_is_an_error(tmp_path):
    with pytest.raises(FileError, match="no audio files"):
        Corpus.open(tmp_path)
    with pytest.raises(FileError, match="not a folder"):
        Corpus.open(tmp_path / "nowhere")
    write(tmp_path / "noise/fans/silent.wav", hertz=0)
    corpus = pickle.loads(pickle.dumps(Corpus.open(tmp_path)))
    with pytest.raises(InputError, match="no clips of horn, speech"):
        corpus.require("noise", "horn", "speech")
    with pytest.raises(InputError, match="use fans"):
        corpus.sound("noise", "drills")
    with pytest.raises(FileError, match="no clip of noise"):
        pitches(corpus.sound("noise"))


def test_the_synthetic_corpus_has_every_group():
    corpus = Corpus.open()
    assert len(corpus.labels("noise")) == 6
    assert all(corpus.sound(group).draw(4000, 8000, np.random.default_rng(0)).any() for group in GROUPS)


def test_fuzzed_manifests_give_clips_or_an_error(tmp_path):
    write(tmp_path / "a.wav")
    rng, outcomes = np.random.default_rng(0), set()
    pieces = [
        "file",
        "kind",
        "class",
        ",",
        ",",
        ";",
        "\n",
        "\n",
        "\r",
        '"',
        "a.wav",
        "noise",
        "./x",
        "\0",
        "é" * 300,
    ]
    for _ in range(400):
        touch(
            tmp_path,
            {"manifest.csv": "file\na.wav\n" * rng.integers(2) + "".join(rng.choice(pieces, rng.integers(20)))},
        )
        try:
            outcomes.add(Corpus.open(tmp_path).sound("noise").draw(100, 8000, rng).shape)
        except DpancError:
            outcomes.add(None)
    assert outcomes == {(2, 100), None}
