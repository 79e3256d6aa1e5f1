"""The comparators that the user's choices name."""

from pathlib import Path
from typing import Any

from ag2.config import ModelConfig

from ..comparators.criterion import read_criterion
from ..comparators.judge import Judge
from ..comparators.judge_prompt import Rules, checked_rules
from ..comparators.labels import labels_comparators
from ..llm import keys
from ..llm.models import config_of
from ..model.errors import InputError
from ..model.refs import Ref, ref
from .choices import Command, RefTable, split_key


def _named(choice: str | RefTable) -> str | Ref:
    return choice if isinstance(choice, str) else ref(choice.ref, **choice.kwargs)


def comparators_of(command: Command) -> list[Any]:
    chosen: list[Any] = [*_judges(command), *map(_named, command.comparator)]
    if command.labels is not None:
        chosen += labels_comparators(command.labels)
    if not chosen:
        raise InputError(
            'There are no comparators. Add a judge (--judge-model MODEL --criterion "Which is more helpful?") '
            "or a free one (--comparator shorter)."
        )
    return chosen


def judge_rules(command: Command) -> list[tuple[str, Rules]]:
    """Each judge's key and rules. A template with no criterion is one judge."""
    prompt = None if command.judge_prompt is None else Path(command.judge_prompt)
    criteria: list[tuple[str, str | None]] = [(key, read_criterion(text)) for key, text in _criteria(command)]
    if prompt is not None and not criteria:
        criteria = [("judge", None)]
    return [
        (key, checked_rules(key, text, prompt, include_trace=command.judge_trace, swap=command.swap))
        for key, text in criteria
    ]


def _judges(command: Command) -> list[Judge]:
    if not (judges := judge_rules(command)):
        if command.judge_model:
            raise InputError('The judge has no criterion. Add --criterion "Which answer is more helpful?".')
        return []
    if command.judge_model is None:
        raise InputError(f"A {'criterion' if command.criterion else 'prompt'} needs a judge. Add --judge-model MODEL.")
    config = judge_config(command, command.judge_model)
    return [Judge(config, key, rules, ()) for key, rules in judges]


def judge_config(command: Command, model: str) -> ModelConfig:
    key = {} if command.judge_key_env is None else {keys.SETTING: command.judge_key_env}
    settings = {"temperature": 0, **command.judge_settings, **key}
    return config_of(command.judge_provider, model, command.judge_url, settings)


def _criteria(command: Command) -> list[tuple[str, str]]:
    """Criteria with no key are "judge", "judge-2" and so on."""
    if isinstance(command.criterion, dict):
        return list(command.criterion.items())
    criteria, unnamed = [], 0
    for key, text in map(split_key, command.criterion):
        unnamed += not key
        criteria.append((key or ("judge" if unnamed == 1 else f"judge-{unnamed}"), text))
    return criteria
