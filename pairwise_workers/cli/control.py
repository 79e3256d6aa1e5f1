"""Commands on a run that exists: runs, status, watch, result, cancel, resume, retry and delete."""

import json
from typing import Annotated

import typer

from ..model.text import printable
from .flags import DETACH, JSON, LIMITS, OUTPUT, PLACE, WORKERS, Flags, with_flags

RunId = Annotated[str, typer.Argument(metavar="ID", help="The run's id.", show_default=False)]


@with_flags(PLACE, JSON)
def runs(flags: Flags) -> None:
    """List the runs that Redis has."""
    from .attached import print_runs
    from .choices import choose

    print_runs(choose(flags))


@with_flags(PLACE, JSON)
def status(flags: Flags, run_id: RunId) -> None:
    """Show where a run stands."""
    from .attached import describe_status, with_run
    from .choices import choose

    choices = choose(flags)
    found = with_run(choices, run_id, lambda run, _: run.status())
    typer.echo(
        json.dumps(found.model_dump(), indent=2) if choices.command.as_json else printable(describe_status(found))
    )


@with_flags(PLACE, OUTPUT)
def watch(
    flags: Flags,
    run_id: RunId,
    events: Annotated[
        bool, typer.Option("--events", help="Print every event as a line of JSON, from the first.")
    ] = False,
) -> None:
    """Follow a run to its end, and save its result."""
    from .attached import result_of, watch_events
    from .choices import choose
    from .closing import close_with

    choices = choose(flags)
    if events:
        close_with(watch_events(choices, run_id), choices.command, quiet=True)
    else:
        close_with(result_of(choices, run_id, partial=False), choices.command)


@with_flags(PLACE, OUTPUT)
def result(
    flags: Flags,
    run_id: RunId,
    partial: Annotated[bool, typer.Option("--partial", help="Do not wait: take what there is so far.")] = False,
) -> None:
    """Fetch a run's result and save it, waiting for it if need be."""
    from .attached import result_of
    from .choices import choose
    from .closing import close_with

    choices = choose(flags)
    close_with(result_of(choices, run_id, partial=partial), choices.command)


@with_flags(PLACE)
def cancel(flags: Flags, run_id: RunId) -> None:
    """Stop a run. What is done is kept, and the run can be resumed. Its batches are cancelled too."""
    from .attached import cancel_run, describe_status, with_run
    from .choices import choose

    typer.echo(printable(describe_status(with_run(choose(flags), run_id, cancel_run))))


@with_flags(PLACE, WORKERS, DETACH, LIMITS, OUTPUT)
def resume(flags: Flags, run_id: RunId) -> None:
    """Go on with a run that was cut short, with new limits if any are given."""
    from .attached import restart
    from .choices import choose

    choices = choose(flags)
    restart(choices, run_id, lambda run: run.resume(choices.options))


@with_flags(PLACE, WORKERS, DETACH, LIMITS, OUTPUT)
def retry(flags: Flags, run_id: RunId) -> None:
    """Redo a run's failures, with new limits if any are given."""
    from .attached import restart
    from .choices import choose

    choices = choose(flags)
    restart(choices, run_id, lambda run: run.retry_failed(choices.options))


@with_flags(PLACE)
def delete(flags: Flags, run_id: RunId) -> None:
    """Remove an ended run from Redis. Its files stay."""
    from .attached import with_run
    from .choices import choose

    with_run(choose(flags), run_id, lambda run, _: run.delete())
    typer.echo(f"Removed run {run_id} from Redis.")
