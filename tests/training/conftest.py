import pytest

from dpanc.training import load_recipe

TINY = {"steps": 6, "batch": 4, "epoch_steps": 2, "validation_scenes": 4}


@pytest.fixture(scope="session")
def tiny():
    """A built-in recipe, cut down to a few steps."""
    return lambda name="default", **changes: load_recipe(name, **TINY | changes)


@pytest.fixture
def tiny_file(tmp_path):
    """The same as a file, followed by some more TOML."""

    def write(more=""):
        path = tmp_path / "tiny.toml"
        path.write_text("".join(f"{key} = {value}\n" for key, value in TINY.items()) + more)
        return path

    return write
