"""`pairwise explain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..model.errors import InputError
from .exits import Exit
from .flags import EXPLAINING, JSON, Flags, with_flags

if TYPE_CHECKING:
    from ag2.config import ModelConfig
    from rich.console import Console

    from ..api import ChooseModel, Explainer
    from ..results.result import PairwiseResult
    from .choices import Command


@with_flags(EXPLAINING, JSON)
def explain(
    flags: Flags,
    result: Annotated[
        Path, typer.Argument(help="A result file, such as runs/RUN_ID.json. The themes are saved in it.")
    ],
    key: Annotated[str | None, typer.Option(help="Explain this judge alone.", show_default=False)] = None,
    size: Annotated[
        int | None,
        typer.Option("--size", "-n", help="The most wins of each side to read. Default: 300.", show_default=False),
    ] = None,
) -> None:
    """Find out why each side won: a model groups the judge's reasons into themes."""
    import asyncio

    from ..api import Explainer, ExplainRequest, estimate_themes
    from .choices import choose
    from .launching import print_estimate
    from .progress import showing_progress

    choices = choose(flags)
    command = choices.command
    request = ExplainRequest(_model_choice(command), key, size, command.concurrency, choices.options)
    if command.dry_run:
        print_estimate(estimate_themes(result, request, choices.settings), command.as_json)
        return
    explainer = Explainer(result)
    try:
        with showing_progress(choices.settings):
            asyncio.run(explainer.run(request, choices.settings))
    except KeyboardInterrupt:
        _print(explainer, key, as_json=command.as_json)
        raise
    _print(explainer, key, as_json=command.as_json)
    if explainer.shortfall:
        raise typer.Exit(Exit.RUN_FAILED)


def _model_choice(command: "Command") -> "ChooseModel | None":
    """The result may give the model's name. Where the user's own key or settings go is for the user alone to say."""
    from ..llm.models import at_its_provider
    from .comparators import judge_config

    if model := command.judge_model:
        return lambda _: at_its_provider(judge_config(command, model))
    if command.judge_url is None:
        if command.judge_key_env or command.judge_settings or "judge_provider" in command.model_fields_set:
            raise InputError("A provider, a key or settings for the model were given. Add --judge-model MODEL.")
        return None

    def at_the_users_url(recorded: str | None) -> "ModelConfig":
        if recorded is None:
            raise InputError("This result does not name its judge's model. Add --judge-model MODEL.")
        return judge_config(command, recorded)

    return at_the_users_url


def _print(explainer: "Explainer", only: str | None, *, as_json: bool) -> None:
    import json

    from rich.console import Console

    from ..results.summary import title
    from ..results.wording import usage_sentence
    from .summary import plain

    result, console = explainer.result, Console(stderr=as_json)
    keys = [key for key in result.themes.by_key if only in (None, key)]
    if as_json:
        themes = {key: _fields(result, key) for key in keys}
        typer.echo(json.dumps({"themes": themes, "spent": explainer.spent.model_dump()}, indent=2))
    else:
        console.print(plain(title(result), "bold"), soft_wrap=True)
        for key in keys:
            _print_themes(result, key, console)
    if explainer.shortfall:
        console.print(plain(f"{explainer.shortfall} Give the command again to go on.", "yellow"), soft_wrap=True)
    console.print(plain(f"Spent now: {usage_sentence(explainer.spent) or 'nothing.'}"), soft_wrap=True)
    if keys:
        where = f"The themes are in {explainer.path}. `pairwise view` and its report link each one to its cases."
        console.print(plain(where), soft_wrap=True)


def _print_themes(result: "PairwiseResult", key: str, console: "Console") -> None:
    from ..results.theme_wording import origin_sentence, side_reports
    from .summary import new_table, plain

    console.print(plain(f"\n{key}: ", "bold") + plain(origin_sentence(result, key)), end="\n\n", soft_wrap=True)
    for side in side_reports(result, key):
        console.print(plain(f"{side.heading}. ", "bold") + plain(side.basis), soft_wrap=True)
        table = new_table("Theme", "Wins", "Share")
        for theme in side.themes:
            name = plain(theme.name, "" if theme.kind == "named" else "italic")
            name += plain(theme.description and f"\n{theme.description}", "dim")
            table.add_row(name, plain(f"{theme.size:,}"), plain(side.share(theme)))
        console.print(table if side.themes else "")


def _fields(result: "PairwiseResult", key: str) -> dict[str, object]:
    from ..results.theme_wording import side_reports

    fields: dict[str, object] = {"model": result.themes.by_key[key].model}
    for side in side_reports(result, key):
        themes = [
            {name: getattr(theme, name) for name in ("id", "kind", "name", "description", "size")}
            | {"task_ids": result.task_ids_of(theme)}
            for theme in side.themes
        ]
        fields[side.side] = {"wins": side.wins, "covered": side.covered, "themes": themes}
    return fields
