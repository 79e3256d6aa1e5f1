"""`pairwise doctor` and `pairwise health`."""

import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..model.errors import InputError
from ..model.health import PATIENCE_SECONDS, judge_health
from ..model.text import printable
from .exits import Exit
from .flags import COMPARATORS, JSON, Flags, with_flags
from .fleet import CONFIG, settings_from

if TYPE_CHECKING:
    from ..ops.doctor.finding import Finding

_JUDGE = {name: COMPARATORS[name] for name in ("judge_model", "judge_url", "judge_provider", "judge_key_env")}
_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


@with_flags(CONFIG, _JUDGE, JSON)
def doctor(
    flags: Flags,
    judge: Annotated[
        bool, typer.Option("--judge", help="Also try the run file's judge. A --judge-* flag implies this.")
    ] = False,
) -> None:
    """Check Redis and the workers, and on request a judge. Exits with 1 if there is a problem."""
    from ..ops.doctor import examine

    logging.disable(logging.WARNING)  # The findings say the same.
    findings = list(examine(settings_from(flags)))
    if judge or flags.keys() & _JUDGE:
        findings.append(_try_judge(flags))
    if flags.get("json"):
        typer.echo(json.dumps([asdict(finding) for finding in findings], indent=2))
    else:
        for finding in findings:
            typer.secho(f"{finding.level:8}", fg=_COLOURS[finding.level], nl=False)
            typer.echo(printable(f"{finding.topic}: {finding.text} {finding.cure}".rstrip()))
    if any(finding.level == "problem" for finding in findings):
        raise typer.Exit(Exit.GATE_NOT_PASSED)


def _try_judge(flags: Flags) -> "Finding":
    import asyncio

    from ..ops.doctor.judge import CRITERION, examine_judge
    from .choices import choose
    from .comparators import comparators_of

    command = choose(flags, criterion=[CRITERION], comparator=[]).command
    command = command.model_copy(update={"judge_prompt": None, "swap": True})  # The model is on trial, not the rubric.
    return asyncio.run(examine_judge(comparators_of(command)[0]))


def health(
    file: Annotated[
        Path | None, typer.Option(envvar="PAIRWISE_HEALTH_FILE", help="The file that the worker keeps.")
    ] = None,
    patience: Annotated[float, typer.Option(metavar="SECONDS", help="How long it may stand still.")] = PATIENCE_SECONDS,
) -> None:
    """Check this machine's worker, for a liveness probe. Exits with 1 if it should be restarted."""
    if file is None:
        raise InputError("Set PAIRWISE_HEALTH_FILE to one path, for the worker and for this command.")
    healthy, why = judge_health(file, patience)
    typer.echo(printable(why))
    if not healthy:
        raise typer.Exit(Exit.GATE_NOT_PASSED)
