"""The comparators and variants that the user's choices name."""

import re
from typing import Any

import ag2.config

from ..comparators.judge import pairwise_judge
from ..comparators.labels import human_labels
from ..llm.configs import from_spec
from ..model.errors import InputError
from ..model.refs import Ref, ref
from ..model.spec import ConfigSpec
from .choices import Command, RefTable

_KEYED = re.compile(r"([\w.-]+)=(.+)", re.S)
_CONFIGS = {
    name.removesuffix("Config").lower(): name
    for name in ag2.config.__all__
    if name.endswith("Config") and name != "ModelConfig"
}


def named(choice: str | RefTable) -> str | Ref:
    return choice if isinstance(choice, str) else ref(choice.ref, **choice.kwargs)


def comparators_of(command: Command) -> list[Any]:
    chosen = [*_judges(command), *map(named, command.comparator)]
    if command.labels is not None:
        chosen.append(human_labels(command.labels, key="human"))
    if not chosen:
        raise InputError(
            'There are no comparators. Add a judge (--judge-model MODEL --criterion "Which is more helpful?") '
            "or a free one (--comparator shorter)."
        )
    return chosen


def _judges(command: Command) -> list[Any]:
    if not command.criterion:
        if command.judge_model:
            raise InputError('The judge has no criterion. Add --criterion "Which answer is more helpful?".')
        return []
    if command.judge_model is None:
        raise InputError("A criterion needs a judge. Add --judge-model MODEL.")
    name = _CONFIGS.get(re.sub(r"[-_]", "", command.judge_provider.lower()))
    if name is None:
        raise InputError(f"There is no judge provider {command.judge_provider!r}. Use one of {', '.join(_CONFIGS)}.")
    if command.judge_url is not None and not re.match(r"https?://[^/\s]+", command.judge_url):
        raise InputError("--judge-url must start with http:// or https://, as in http://127.0.0.1:8000/v1.")
    url = {} if command.judge_url is None else {"host" if name == "OllamaConfig" else "base_url": command.judge_url}
    settings = {"model": command.judge_model, "temperature": 0, **url, **command.judge_settings}
    config = from_spec(ConfigSpec(name=name, settings=settings))
    return [
        pairwise_judge(config, criterion=text, key=key, include_trace=command.judge_trace)
        for key, text in _criteria(command)
    ]


def _criteria(command: Command) -> list[tuple[str, str]]:
    """Criteria with no key are "judge", "judge-2" and so on."""
    if isinstance(command.criterion, dict):
        return list(command.criterion.items())
    criteria, unnamed = [], 0
    for text in command.criterion:
        if keyed := _KEYED.fullmatch(text):
            criteria.append((keyed[1], keyed[2]))
        else:
            unnamed += 1
            criteria.append(("judge" if unnamed == 1 else f"judge-{unnamed}", text))
    return criteria
