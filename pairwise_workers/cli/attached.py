"""Working on a run through its handle, for the commands of `control`."""

import asyncio
import json
import sys
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TypeVar

import typer
from rich.console import Console

from ..api import OnStatus, Run, attach, list_runs
from ..model.errors import Disconnected, InputError, UnknownRunError
from ..model.status import RunStatus
from ..model.text import sample
from ..results.loading import load_result
from ..results.ranking import SECOND_ID, Ranking, load_ranking, ranking_path
from ..results.result import PairwiseResult
from .choices import Choices
from .closing import close_with
from .launching import print_detached
from .progress import describe_progress, showing_progress
from .summary import new_table, plain

T = TypeVar("T")
Result = PairwiseResult | Ranking


def with_run(choices: Choices, run_id: str, action: Callable[[Run[Result], OnStatus], Awaitable[T]]) -> T:
    command, embedded = choices.command, choices.settings.redis_url is None

    async def go() -> T:
        with showing_progress(choices.settings) as on_status:
            store_dir = command.folder if embedded else command.store_dir
            async with await attach(run_id, store_dir=store_dir, settings=choices.settings) as run:
                run.store_dir = run.store_dir or command.folder.absolute()
                try:
                    return await action(run, on_status)
                except asyncio.CancelledError:
                    again = "resume" if embedded else "watch"
                    typer.echo(f"What is done is kept. To go on: pairwise {again} {run_id}", err=True)
                    raise

    try:
        return asyncio.run(go())
    except Disconnected:  # It was visiting an embedded run whose controller has ended. The folder is free now.
        return asyncio.run(go())


def result_of(choices: Choices, run_id: str, *, partial: bool) -> Result:
    """From Redis, or from the store folder once Redis has forgotten the run."""
    try:
        return with_run(choices, run_id, lambda run, on_status: run.result(partial=partial, on_status=on_status))
    except UnknownRunError:
        folder = choices.command.folder
        if (path := folder / f"{run_id}.json").exists() and not run_id.endswith(SECOND_ID):
            return load_result(path)
        if (path := ranking_path(folder, run_id.removesuffix(SECOND_ID))).exists():
            return load_ranking(path)
        raise


async def cancel_run(run: Run[Result], on_status: OnStatus) -> RunStatus:
    await run.cancel()
    return await run.status()


def watch_events(choices: Choices, run_id: str) -> Result:
    printed: Counter[str] = Counter()

    async def action(run: Run[Result], on_status: OnStatus) -> Result:
        seen: Counter[str] = Counter()  # A second call starts from the first event again.
        async for event in run.events(on_status=on_status):
            fields = {name: value for name, value in vars(event).items() if name not in ("created_at", "result")}
            line = json.dumps({"type": type(event).__name__, **fields})
            seen[line] += 1
            if seen[line] > printed[line]:
                printed[line] += 1
                print(line, file=sys.__stdout__, flush=True)
        return run.last_result

    return with_run(choices, run_id, action)


def restart(choices: Choices, run_id: str, how: Callable[[Run[Result]], Awaitable[None]]) -> None:
    command = choices.command
    if command.detach and choices.settings.redis_url is None:
        raise InputError(
            "--detach needs a fleet, because an embedded run ends with its controller. Set PAIRWISE_REDIS_URL."
        )

    async def action(run: Run[Result], on_status: OnStatus) -> Result | None:
        await how(run)
        return None if command.detach else await run.result(on_status=on_status)

    result = with_run(choices, run_id, action)
    if result is None:
        print_detached(run_id, command.as_json)
    else:
        close_with(result, command)


def describe_status(status: RunStatus) -> str:
    lines = [f"{status.run_id}: {status.status}. {status.cause or ''}".strip(), describe_progress(status)]
    if status.variants:
        lines.insert(1, f"A ranking of {sample(status.variants, 20)}")
    if not status.status.ended:
        lines.append(f"{status.in_flight} in flight on {status.workers} worker(s)")
    return "\n".join([*lines, *map(str, status.batches)])


def print_runs(choices: Choices) -> None:
    found = list_runs(choices.settings, choices.command.folder)
    if choices.command.as_json:
        typer.echo(json.dumps([status.model_dump() for status in found], indent=2))
        return
    table = new_table("Run", "Created (UTC)", "Label", "Status", "Done", "Failed", text_columns=4)
    table.columns[0].no_wrap = True
    for run in found:
        cells = (run.run_id, run.created_at[:16].replace("T", " "), run.label or "", run.status)
        table.add_row(*map(plain, (*cells, f"{run.done:,}/{run.total:,}", f"{run.failed:,}")))
    Console().print(table if found else "There are no runs.")
