"""The variants that the user's choices name."""

import os
import re
from pathlib import Path
from typing import Any

from ..api import Shared, Side, full_name_of, name_of, side_of
from ..llm.models import config_named, split_model
from ..model.errors import InputError
from ..model.refs import ref
from ..model.text import sample
from ..sources import open_source
from ..variants.http import http_variant
from ..variants.prompt import PROMPT_SUFFIXES, PromptVariant, prompt_variant
from ..variants.registry import from_ref
from ..variants.variant import Variant
from .choices import Choices, RefTable
from .variant_table import VariantTable


def variants_of(choices: Choices, chosen: list[str | RefTable]) -> list[tuple[str | None, Side]]:
    """Each with its name. Names that would be equal are given as they were written, or else not at all."""
    command = choices.command
    shared = Shared(command.model, command.model_url, Path(command.prompt) if command.prompt else None, choices.reading)
    sides = [_side(choice, choices, shared) for choice in chosen]
    _refuse_idle_flags(choices, chosen, sides)
    tables = [choice if isinstance(choice, str) and choice in command.variants else None for choice in chosen]
    for naming in (name_of, full_name_of):
        names = [table or naming(side) for table, side in zip(tables, sides, strict=True)]
        if len(set(names)) == len(names):
            return list(zip(names, sides, strict=True))
    return [(None, side) for side in sides]


def _side(choice: str | RefTable, choices: Choices, shared: Shared) -> Side:
    if isinstance(choice, RefTable):
        return from_ref(ref(choice.ref, **choice.kwargs))
    if choice not in choices.command.variants:
        if choices.command.variants and re.fullmatch(r"[\w-]+", choice) and not Path(choice).exists():
            raise InputError(
                f"The run file has no [variants.{choice}]. It has {sample(list(choices.command.variants), 20)}."
            )
        return side_of(choice, choice, shared)
    try:
        return _from_table(choice, choices.command.variants[choice], shared)
    except InputError as error:
        raise InputError(f"[variants.{choice}]: {error}") from None


def _from_table(name: str, table: VariantTable, shared: Shared) -> Side:
    if table.answers is not None:
        return open_source(table.answers, **shared.reading.model_dump())
    if table.ref is not None:
        return from_ref(ref(table.ref, **table.kwargs), table.template)
    if table.url is not None and table.form == "endpoint":
        settings: dict[str, Any] = table.model_dump(include={"body", "answer", "headers", "header_env", "template"})
        return http_variant(table.url, **settings)
    if (model := table.model or shared.model) is None:
        raise InputError('it has no model. Add model = "openai/gpt-4o-mini", or --model.')
    if table.prompt and " " in Path(table.prompt).name and not os.path.exists(table.prompt):
        raise InputError("prompt names a file, and there is none of that name. For the text itself, use system.")
    config = config_named(model, table.url or shared.model_url, table.model_extra)
    system = Path(table.prompt) if table.prompt else shared.prompt if table.system is None else table.system
    variant = prompt_variant(config, system=system, template=table.template)
    variant.name = name
    return variant


def _refuse_idle_flags(choices: Choices, chosen: list[str | RefTable], sides: list[Side]) -> None:
    """A flag that nothing takes would leave the user believing in a comparison that was never made."""
    command = choices.command
    made = [
        choice
        for choice, side in zip(chosen, sides, strict=True)
        if isinstance(side, Variant) and isinstance(choice, str)
    ]
    tables = [table for choice in made if (table := command.variants.get(choice)) and table.form == "model"]
    texts = [choice for choice in made if choice not in command.variants]
    files = [text for text in texts if text.lower().endswith(PROMPT_SUFFIXES) and "://" not in text]
    takes_model = files or any(table.model is None for table in tables)
    takes_prompt = any(split_model(text) and text not in files for text in texts) or any(
        t.prompt is t.system is None for t in tables
    )
    if "model" in choices.given and not takes_model:
        raise InputError(
            "--model is the model of prompt files, and no variant is one. Agents and functions choose their own."
        )
    if "model_url" in choices.given and not any(isinstance(side, PromptVariant) for side in sides):
        raise InputError(
            "--model-url is the server of prompts and models, and no variant is one. For a judge's, use --judge-url."
        )
    if "prompt" in choices.given and not takes_prompt:
        raise InputError(
            "--prompt is the system prompt of variants that are models, and none is one. To compare a prompt, name "
            "its file as a variant."
        )
