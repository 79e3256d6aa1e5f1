"""How a command that has a result ends: the table or the JSON, the gate, and the exit status."""

import sys
from pathlib import Path

import typer
from rich.console import Console

from ..model.errors import InputError
from ..model.status import Status
from ..results.files import json_pieces
from ..results.result import PairwiseResult
from .choices import Command
from .exits import Exit
from .summary import plain, print_summary


def close_with(result: PairwiseResult, command: Command, *, quiet: bool = False) -> None:
    """`quiet` leaves stdout alone."""
    console = Console(stderr=command.as_json or quiet)
    if command.as_json and not quiet:
        sys.stdout.writelines(json_pieces(result.document()))
    elif result.n_pairs:
        print_summary(result, console)
    if not result.n_pairs:
        raise InputError("There are no pairs to compare. `pairwise check A B` shows how the files were read.")
    if result.store_dir is not None:
        console.print(plain(f"Saved {short_path(result.store_dir / f'{result.run_id}.json')}"), soft_wrap=True)
    gate = None if command.gate is None else result.gate(command.gate, margin=command.gate_margin, key=command.gate_key)
    if gate is not None:
        verdict = "passed" if gate else f"not passed. {' '.join(gate.reasons)}"
        console.print(plain(f"Gate {command.gate}: {verdict}", "bold green" if gate else "bold red"), soft_wrap=True)
    cut_short = result.status in (Status.FAILED, Status.CANCELLED, Status.BUDGET_EXHAUSTED)
    if cut_short:
        more = " with a larger --max-tokens or --max-cost" if result.status is Status.BUDGET_EXHAUSTED else ""
        console.print(plain(f"To go on: pairwise resume {result.run_id}{more}"), soft_wrap=True)
    if cut_short or (result.status.ended and not all(verdict.n for verdict in result.verdicts.values())):
        raise typer.Exit(Exit.RUN_FAILED)
    if gate is not None and not gate:
        raise typer.Exit(Exit.GATE_NOT_PASSED)


def short_path(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
