import os
import subprocess
import sys
from importlib.metadata import version

import pytest

import dpanc
from dpanc.cli.main import COMMANDS
from dpanc.errors import MissingExtraError, import_extra


def python(code, **settings):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | settings)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("name", dpanc.__all__)
def test_every_public_name_is_there_and_documented(name):
    assert getattr(dpanc, name).__name__ == name
    assert getattr(dpanc, name).__doc__


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    assert f"Usage: dpanc {command}" in cli(command, "--help").out


def test_version(cli):
    assert cli("--version").out.strip() == version("dpanc")


def test_help_imports_no_numerical_library():
    loaded = python("import sys; from dpanc.cli.main import build_app; build_app(); print(*sys.modules)").stdout
    assert not {"numpy", "numba", "scipy", "matplotlib", "torch"} & set(loaded.split())


def test_compiling_is_announced_once_and_kept(tmp_path):
    code = (
        "import logging, numpy; logging.basicConfig(level='INFO'); from dpanc.dsp.stacks import row_products\n"
        "for kind in 'fd': row_products(*numpy.ones((2, 1, 1, 1), kind))"
    )
    assert [python(code, NUMBA_CACHE_DIR=str(tmp_path)).stderr.count("compiling") for _ in range(2)] == [1, 0]


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(MissingExtraError, match=r"pip install '\.\[rooms\]'"):
        import_extra("no_such_module", extra="rooms")
