import random

import pytest

from dpanc.errors import FileError
from dpanc.training import load_recipe, representative
from dpanc.training.recipe import BUILT_IN


def test_the_paper_recipes_are_as_published():
    paper, earpiece = load_recipe("paper"), load_recipe("paper-hearpiece")
    assert (paper.batch, paper.validation_scenes, paper.network.options) == (128, 1024, {"dropout": 0.15})
    assert tuple(paper.optimiser.model_dump().values()) == ("adamw", 2e-4, "cosine", 0, 5e-4, 0.5)
    assert not any(paper.loss.model_dump(exclude={"factory"}).values())
    assert not any(value for key, value in paper.scenes if key.endswith("_share"))
    assert (paper.scenes.snr, paper.scenes.separation) == ((-15, 5), 0)
    assert (earpiece.scenes.snr, earpiece.scenes.separation, earpiece.optimiser) == ((-10, 10), 15, paper.optimiser)


def test_a_file_changes_only_its_own_keys(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_bytes(
        b'\xef\xbb\xbfbase = "paper"\r\n[scenes]\r\nnoise = { machine = 1 }\r\n[network]\r\nfactory = "a:b"\r\n'
    )
    mine, paper = load_recipe(path, steps=7), load_recipe("paper")
    assert (mine.name, mine.steps, mine.loss, mine.scenes.snr) == ("mine", 7, paper.loss, paper.scenes.snr)
    assert (mine.scenes.noise.machine, mine.scenes.noise.gaussian) == (1, 0)
    assert mine.network.options == {}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[scenes]\nsnr = [5, -5]", "scenes.snr: give the lower end first"),
        ("[scenes]\nnoise = { gaussian = 0 }", "give some kind of sound a share"),
        ("[optimiser]\nlearning_rat = 1", "did you mean 'learning_rate'"),
        ("[optimiser]\nlearning_rate = nan", "optimiser.learning_rate"),
        ("boost = 1", r"belongs under \[loss\]"),
        ("batch = 100000", "4096"),
        ('base = "papr"', "did you mean 'paper'"),
        ("version = 2", "upgrade dpanc"),
        ("scenes = 3", "should be a table"),
    ],
)
def test_a_bad_recipe_is_explained(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(FileError, match=message):
        load_recipe(tmp_path / "bad.toml")


def test_a_misspelt_name_lists_the_nearest():
    with pytest.raises(FileError, match="did you mean 'default'"):
        load_recipe("defualt")


def test_any_value_for_any_key_is_taken_or_refused_in_one_line(tmp_path):
    rng, path, refused = random.Random(0), tmp_path / "fuzz.toml", 0
    tables = load_recipe().model_dump()
    keys = ["base", "version", *tables]
    keys += [f"{table}.{key}" for table, inner in tables.items() if isinstance(inner, dict) for key in inner]
    values = ["0", "-1", "0.5", "1e999", "true", '""', "[]", "[1, 2]", "{}", "{ a = 1 }", "1979-05-27"]
    for _ in range(200):
        path.write_text(f"{rng.choice(keys)} = {rng.choice([*values, *map(repr, BUILT_IN)])}")
        try:
            load_recipe(path)
        except FileError as failure:
            refused += 1
            assert "\n" not in str(failure)
    assert 100 < refused < 200


def test_the_representative_is_nearest_the_best_corner():
    assert representative([25.1, 24.0, 22.8, 21.0, 18.8], [-2.2, -7.5, -11.4, -14.0, -20.1]) == 2
    assert representative([20.0], [-10.0]) == 0
