import os
from dataclasses import dataclass
from pathlib import Path

import pytest

import dpanc
from dpanc.cli.main import main

DATA = Path(os.environ.get("DPANC_TEST_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"nothing may be skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def data():
    """Third-party recordings and measurements, which are not part of the project."""
    if not DATA.is_dir():
        pytest.skip("third-party data is absent: set DPANC_TEST_DATA to its folder")
    return DATA


@pytest.fixture(scope="session")
def ring():
    return dpanc.Device.load("ring6")


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run `dpanc ...` in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as end:
            main([str(argument) for argument in arguments])
        return Outcome(end.value.code or 0, *capsys.readouterr())

    return run
