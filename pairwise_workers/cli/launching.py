"""What `compare`, `run` and `rank` do once they have a submission."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import asdict

import typer
from rich.console import Console

from ..api import Estimate, Request, Submission, detach, estimate, execute, savings_after
from ..model.errors import InputError
from ..model.usage import Usage
from ..results.ranking import Ranking
from ..results.result import PairwiseResult
from ..results.wording import usage_sentence
from .choices import Choices
from .closing import close_with
from .comparators import comparators_of
from .progress import showing_progress
from .summary import new_table, plain


def request_of(choices: Choices, name_a: str, name_b: str) -> Request:
    command, options = choices.command, choices.options
    if not (options.stop_early or command.detach or command.dry_run):
        # The gate is then this command's and not the run's, so it does not set the exit status of `pairwise result`.
        options = options.model_copy(update={"gate": None, "margin": None})
    return Request(
        comparators=comparators_of(command),
        store_dir=None if command.dry_run else command.folder,
        name_a=command.name_a or name_a,
        name_b=command.name_b or name_b,
        concurrency=command.concurrency,
        run_id=command.run_id,
        label=command.label,
        options=options,
    )


def launch(choices: Choices, prepare: Callable[[], Awaitable[Submission]]) -> None:
    command = choices.command
    if command.flower and command.detach:
        raise InputError("--flower lasts as long as this command, which --detach ends. Start `pairwise flower`.")
    if "sample" in choices.given and not command.dry_run:
        raise InputError("--sample runs a few tasks for an estimate, so it goes with --dry-run.")

    async def go() -> tuple[PairwiseResult | Ranking, list[str]] | Estimate | str:
        with showing_progress(choices.settings) as on_status:
            submission = await prepare()
            if command.gate_key not in (None, *submission.spec.keys):
                raise InputError(f"--gate-key {command.gate_key!r} is none of {', '.join(submission.spec.keys)}.")
            choices.options.question.check_keys(submission.spec.keys)
            if command.dry_run:
                return await estimate(submission, choices.settings, command.folder, command.sample)
            if command.detach and submission.spec.pairs:
                return (await detach(submission, choices.settings)).id
            result = await execute(submission, choices.settings, on_status=on_status, flower=command.flower)
            return result, savings_after(submission, result, choices.options.question)

    match asyncio.run(go()):
        case (result, savings):
            close_with(result, command, savings=savings)
        case Estimate() as estimated:
            print_estimate(estimated, command.as_json)
        case str() as run_id:
            print_detached(run_id, command.as_json)


def print_detached(run_id: str, as_json: bool) -> None:
    typer.echo(json.dumps({"run_id": run_id}) if as_json else run_id)
    typer.echo(f"The fleet has the run. Follow it with `pairwise watch {run_id}`.", err=True)


def print_estimate(estimated: Estimate, as_json: bool) -> None:
    usage = estimated.usage
    if as_json:
        typer.echo(json.dumps(asdict(estimated), indent=2, default=Usage.model_dump))
        return
    table = new_table("", "Calls", "Input tokens", "Output tokens", "Cost")
    variants = {
        f"variant {side if estimated.variants else side.upper()}": spend for side, spend in usage.by_variant.items()
    }
    for name, spend in (*variants.items(), *usage.by_comparator.items(), ("total", usage)):
        dollars = "no known price" if spend.cost_usd is None else f"${spend.cost_usd:,.4f}"
        table.add_row(
            *map(plain, (name, f"{spend.calls:,}", f"{spend.input_tokens:,}", f"{spend.output_tokens:,}", dollars))
        )
    console = Console()
    spent = estimated.spent and usage_sentence(estimated.spent)
    paid = f"The sample took {spent}" if spent else "Nothing was spent." if estimated.spent is None else ""
    ranked = f"{len(estimated.variants)} variants, " if estimated.variants else ""
    console.print(
        plain(f"Estimate for {ranked}{estimated.pairs:,} pairs, {estimated.cases:,} cases. {paid}", "bold"), table
    )
    if usage.cached_calls:
        console.print(plain(f"The cache has the replies of {usage.cached_calls:,} more calls, which cost nothing."))
    for line in (*(outlook.text for outlook in estimated.gate), *estimated.savings):
        console.print(plain(line), soft_wrap=True)
    console.print(plain("\n".join(estimated.assumptions), "dim"), soft_wrap=True)
