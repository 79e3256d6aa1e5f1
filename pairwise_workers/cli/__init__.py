"""The command line: parses and prints. Commands import what they need when they run, so that --help is instant."""

import io
import os
import sys
from typing import Annotated

import typer

from ..model.errors import InputError, PairwiseError
from ..model.secrets import redact
from ..model.text import printable
from ..model.version import __version__
from . import cache, check, compare, control, demo, doctor, explain, fleet, labels, rank, report, view
from .exits import Exit
from .help import HelpCommand, HelpGroup

app = typer.Typer(
    name="pairwise",
    cls=HelpGroup,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Its tracebacks can show local variables, and so API keys.
    context_settings={"help_option_names": ["-h", "--help"]},
)

_COMMANDS = {
    "Compare": (demo.demo, check.check, compare.compare, compare.run, rank.rank),
    "Read a result": (view.view, explain.explain, report.report, report.export, report.diff),
    "Control a run": (
        *(control.runs, control.status, control.watch, control.result),
        *(control.cancel, control.resume, control.retry, control.delete),
    ),
    "Run a fleet": (fleet.worker, fleet.flower, fleet.metrics, doctor.doctor, doctor.health, cache.cache),
}
for _panel, _commands in _COMMANDS.items():
    for _command in _commands:
        app.command(cls=HelpCommand, rich_help_panel=_panel)(_command)
app.add_typer(labels.labels, name="labels", rich_help_panel="Read a result")


@app.callback(invoke_without_command=True)
def _root(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Is agent B better than agent A?"""
    if version:
        typer.echo(__version__)
        raise typer.Exit


def main() -> None:
    sys.path.append(os.getcwd())  # So that "module:name" finds a module in the current folder.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names in any script, on a terminal in any locale.
    try:
        app(prog_name="pairwise")
    except PairwiseError as error:
        typer.echo(printable(redact(f"Error: {error}")), err=True)
        sys.exit(Exit.BAD_INPUT if isinstance(error, InputError) else Exit.RUN_FAILED)
    except MemoryError:  # Python's own status would be that of a gate that was not passed.
        typer.echo("Error: memory ran out. Allow the process more, or give it smaller input.", err=True)
        sys.exit(Exit.RUN_FAILED)
