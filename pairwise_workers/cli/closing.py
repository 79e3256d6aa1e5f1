"""How a command that has a result ends: the table or the JSON, the gate, and the exit status."""

import shlex
import sys
from collections.abc import Sequence

import typer
from rich.console import Console

from ..model.errors import InputError, SaveError
from ..model.question import DEFAULT_MARGIN, OTHERS
from ..model.text import printable
from ..results.cautions import regression
from ..results.files import json_pieces
from ..results.gate import GateResult
from ..results.objections import decided_nothing, retry_may_help
from ..results.ranking import Ranking
from ..results.result import PairwiseResult
from ..results.wording import ended_at, replay_sentence, sentence
from .choices import Command
from .exits import Exit
from .ranking_summary import close_with_ranking
from .summary import plain, print_summary, short_path, to_go_on


def close_with(
    result: PairwiseResult | Ranking, command: Command, *, quiet: bool = False, savings: Sequence[str] = ()
) -> None:
    """`quiet` leaves stdout alone."""
    if isinstance(result, Ranking):
        return close_with_ranking(result, command, quiet=quiet, savings=savings)
    console = Console(stderr=command.as_json or quiet)
    gate = _record_gate(result, command) if result.n_pairs else None
    if command.as_json and not quiet:
        _print_json(result, console)
    elif result.n_pairs:
        print_summary(result, console)
    if not result.n_pairs:
        raise InputError("There are no pairs to compare. `pairwise check A B` shows how the files were read.")
    for saving in savings:
        console.print(plain(saving, "dim"), soft_wrap=True)
    if result.store_dir is not None:
        console.print(plain(f"Saved {short_path(result.store_dir / f'{result.run_id}.json')}"), soft_wrap=True)
    if gate is not None:
        _print_gate(result, gate, command, console)
    elif command.gate_key or command.gate_slices or (command.gate_margin is not None and not result.facts.stop_early):
        unused = "No gate was applied: --gate-key, --gate-margin and --gate-slices need --gate."
        console.print(plain(unused, "yellow"), soft_wrap=True)
    if cut_short := result.status.is_cut_short:
        console.print(plain(to_go_on(result.run_id, result.status, _gate_flags(command))), soft_wrap=True)
    has_nothing = any(decided_nothing(result, key) for key in result.keys)
    if cut_short or (result.status.ended and has_nothing):
        raise typer.Exit(Exit.RUN_FAILED)
    if gate is not None and not gate:
        raise typer.Exit(Exit.GATE_NOT_PASSED)


def _print_gate(result: PairwiseResult, gate: GateResult, command: Command, console: Console) -> None:
    def say(text: str, style: str) -> None:
        console.print(plain(text, style), soft_wrap=True)

    verdicts = [result.verdicts[key] for key in gate.keys]
    has_own_margin = command.gate_margin is None and gate.margin != DEFAULT_MARGIN
    if command.gate is None or has_own_margin or (gate.allow_missing and not command.allow_missing):
        say(f"As the run was given: {gate.terms}", "dim")
    if gate.slices and not any(verdict.slices for verdict in verdicts):
        say("No task has a tag, so --gate-slices had no slice to check.", "yellow")
    has_failures = any(result.verdicts[key].failed and retry_may_help(result, key) for key in gate.keys)
    if not gate and has_failures and result.status.ended and not result.status.is_cut_short:
        say(f"To redo the failures: pairwise retry {result.run_id}{_gate_flags(command)}", "")
    outcome = "passed" if gate else f"not passed. {' '.join(gate.reasons)}"
    say(f"Gate {gate.rule}: {outcome}", "bold green" if gate else "bold red")
    if gate and not gate.slices and any(map(regression, verdicts)):
        say("To fail the gate on a slice's regression, add --gate-slices.", "yellow")


def _gate_flags(command: Command) -> str:
    """For a command that goes on with the run. Without them it may apply no gate, and exit with 0 whatever it finds."""
    if command.gate is None:
        return ""
    words = [
        word for key, rule in command.gate.items() for word in ("--gate", f"{key}={rule}".removeprefix(f"{OTHERS}="))
    ]
    words += [] if command.gate_margin is None else ["--gate-margin", f"{command.gate_margin:g}"]
    words += ["--gate-slices"] * bool(command.gate_slices) + ["--allow-missing"] * bool(command.allow_missing)
    return f" {shlex.join(words)}"


def _record_gate(result: PairwiseResult, command: Command) -> GateResult | None:
    """Apply the gate that was asked for, or the run's own. Its outcome is saved, so the file agrees with the exit."""
    if command.gate is None and not result.facts.question.rules:
        return None
    saved = result.last_gate
    gate = result.gate(
        command.gate,
        key=None if command.gate else command.gate_key,
        margin=command.gate_margin,
        allow_missing=command.allow_missing,
        slices=command.gate_slices,
    )
    # A partial result is not saved again, since the final one may have taken its place.
    if gate != saved and result.store_dir is not None and result.status.ended:
        try:
            result.save()
        except SaveError as error:  # A result in a read-only folder can still be gated.
            typer.echo(printable(f"The gate's outcome is not saved. {error}"), err=True)
    return gate


def _print_json(result: PairwiseResult, console: Console) -> None:
    replay = {"replayed": True, "replayed_from": ended_at(result)} if result.replayed else {}
    sys.stdout.writelines(json_pieces(replay | result.document()))
    if replay:
        console.print(plain(replay_sentence(result), "yellow"), soft_wrap=True)
    if silent := [key for key, verdict in result.verdicts.items() if verdict.reason == "no_answers"]:
        console.print(plain(sentence(result, silent[0]), "yellow"), soft_wrap=True)
