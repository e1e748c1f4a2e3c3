"""The `dpanc` program. Each command is `command` in the module of its name, which imports the library lazily."""

import io
import logging
import sys
from importlib import import_module

import typer

from dpanc.errors import DpancError

COMMANDS = (
    "demo",
    "simulate",
    "design",
    "apply",
    "locate",
    "run",
    "device",
    "measure",
    "export",
    "verify",
    "live",
    "train",
    "evaluate",
    "reproduce",
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("dpanc"))
        raise typer.Exit


def _root(_: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version.")) -> None:
    """Design filters that cancel noise and leave the sound from a chosen direction as it arrives."""


def build_app(names: tuple[str, ...] = COMMANDS) -> typer.Typer:
    """The program with the named commands."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name in names:
        command = import_module(f"dpanc.cli.{name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run one command. It always ends by raising `SystemExit`."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every console has λ and °
    logger, handler = logging.getLogger("dpanc"), logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        asked = tuple(name for name in arguments[:1] if name in COMMANDS)
        build_app(asked or COMMANDS)(arguments, prog_name="dpanc")
    except DpancError as failure:
        print("error:", " ".join(str(failure).splitlines()), file=sys.stderr)
        raise SystemExit(1) from None
    finally:
        logger.removeHandler(handler)
