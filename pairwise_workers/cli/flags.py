"""Flags that several commands share. Each is None unless given, so that variables and the run file can fill it in."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from . import reading

Flags = dict[str, Any]


def _group(panel: str, **flags: tuple[Any, ...]) -> Flags:
    """Each flag is its type, its metavar, its help, and its spelling if that is not its name."""
    return {
        name: Annotated[
            kind | None,
            typer.Option(
                *(spelling or ["--" + name.replace("_", "-")]),
                metavar=metavar,
                help=text,
                show_default=False,
                rich_help_panel=panel,
            ),
        ]
        for name, (kind, metavar, text, *spelling) in flags.items()
    }


COMPARATORS = _group(
    "Comparators",
    comparator=(
        list[str],
        "NAME",
        "exact-match, contains, shorter, faster, fewer-tokens, no-errors, or module:name. Repeatable.",
    ),
    judge_model=(str, "MODEL", "The model that judges each criterion, such as gpt-4o or anthropic/NAME."),
    judge_url=(str, "URL", "An OpenAI-compatible endpoint, such as http://127.0.0.1:8000/v1."),
    judge_provider=(str, "NAME", "openai (the default), azure, groq, openrouter, anthropic, or another of AG2's."),
    judge_key_env=(str, "NAME", "The variable that holds the judge's API key, if not its provider's usual one."),
    criterion=(list[str], "[KEY=]TEXT", "What makes an answer better, or @FILE to read that. Repeatable."),
    judge_prompt=(str, "FILE", "Your own template for the judge's prompt."),
    swap=(bool, None, "Judge both orders, the default; or one, drawn for each task.", "--swap/--no-swap"),
    judge_trace=(bool, None, "Show the judge the tool calls too."),
)
VARIANTS = _group(
    "Variants",
    model=(str, "PROVIDER/MODEL", "The model for variants that are prompt files, such as openai/gpt-4o-mini."),
    prompt=(str, "FILE", "The system prompt for variants that are models."),
    model_url=(str, "URL", "The server of those models, such as http://127.0.0.1:8000/v1."),
    repeat=(int, "N", "Ask each task this many times of each variant. It still counts once."),
)
LABELS = _group("Comparators", labels=(str, "FILE", "People's labels of these answers, as the comparator 'human'."))
LIMITS = _group(
    "Limits and budgets",
    timeout=(float, "SECONDS", "For one case or trace. Default: 600."),
    max_attempts=(int, "N", "Tries in all, where an error is transient. Default: 6."),
    rpm=(float, "N", "Requests a minute, for each model, over the whole fleet."),
    tpm=(float, "N", "Tokens a minute, likewise."),
    max_tokens=(int, "N", "End the run once it has used this many tokens."),
    max_cost=(float, "USD", "End the run once it has cost this much."),
    price=(list[str], "MODEL=IN,OUT", "Dollars per million tokens, over the price table. Repeatable."),
    cache=(bool, None, "Reuse and keep judge replies. On by default.", "--cache/--no-cache"),
    stop_early=(bool, None, "End the run once the gate or the answer is settled.", "--stop-early/--no-stop-early"),
    batch=(bool, None, "Use the provider's batch API: half the price, and up to a day's wait.", "--batch/--no-batch"),
    allow_changed_code=(bool, None, "The code behind a module:name differs on purpose, from the run's or a worker's."),
)
PLACE = _group(
    "The run",
    config=(str, "FILE", "A TOML run file. Its keys are these flags."),
    store_dir=(str, "DIR", "Where results go, and where an embedded run keeps its Redis. Default: runs."),
)
WORKERS = _group("The run", workers=(int, "N", "Worker processes to start for an embedded run."))
RUN = _group(
    "The run",
    run_id=(str, "ID", "Names the run. Using it again resumes the run, or returns its result."),
    label=(str, "TEXT", "Recorded in the result."),
    concurrency=(int, "N", "The most cases in flight. Default: every slot of the workers, or 4 without any."),
)
NAMES = _group(
    "The run", name_a=(str, "NAME", "A's name in the result."), name_b=(str, "NAME", "B's name in the result.")
)
DETACH = _group("The run", detach=(bool, None, "Hand the run to the fleet, print its id, and exit."))
START = DETACH | _group(
    "The run",
    flower=(bool, None, "Serve Flower on loopback while the run lasts."),
    dry_run=(bool, None, "Estimate calls, tokens and cost, and spend nothing."),
    sample=(int, "N", "With --dry-run: run this many tasks for real, and estimate from what they took."),
    resume=(bool, None, "Vouch that a run's live objects are unchanged."),
    retry_failed=(bool, None, "If this run id has ended with failures, redo them."),
)
JSON = _group("Output", json=(bool, None, "Print JSON alone on stdout."))
EXPLAINING = (
    _group("Comparators", judge_model=(str, "MODEL", "The model that finds the themes. Default: the run's own judge."))
    | {name: COMPARATORS[name] for name in ("judge_url", "judge_provider", "judge_key_env")}
    | _group(
        "Limits and budgets",
        max_tokens=(int, "N", "Stop once this command has used this many tokens."),
        max_cost=(float, "USD", "Stop once it has cost this much."),
        concurrency=(int, "N", "The most calls in flight. Default: 4."),
        timeout=(float, "SECONDS", "For one reply. Default: 600."),
        cache=(bool, None, "With --no-cache, the themes are made anew.", "--cache/--no-cache"),
    )
    | {name: LIMITS[name] for name in ("rpm", "tpm", "price")}
    | {"config": PLACE["config"], "dry_run": START["dry_run"]}
)
OUTPUT = JSON | _group(
    "Output",
    gate=(list[str], "[KEY=]RULE", "Exit with 1 unless B is better, or not-worse. Repeatable, for each comparator."),
    gate_margin=(float, "X", "A difference that does not matter. A gate's default: 0.05.", "--gate-margin", "--margin"),
    gate_slices=(bool, None, "Also fail the gate if B is worse on some tag.", "--gate-slices/--no-gate-slices"),
    gate_key=(str, "KEY", "Gate on this comparator alone."),
    allow_missing=(bool, None, "B was run on a subset on purpose: the tasks that it lacks do not count against it."),
)
READING: Flags = {
    "".join(f"_{c.lower()}" if c.isupper() else c for c in name)[1:]: alias
    for name, alias in vars(reading).items()
    if getattr(alias, "__metadata__", None)
}


def with_flags(*groups: Flags) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add flags to a command. Those that were given arrive in its `flags` parameter."""
    shared = {name: annotation for group in groups for name, annotation in group.items()}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "flags"]
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in shared.items()
        ]

        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            given = {name: arguments.pop(name) for name in shared}
            command(flags={name: value for name, value in given.items() if value is not None}, **arguments)

        wrapper.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *added]}
        return wrapper

    return decorate
