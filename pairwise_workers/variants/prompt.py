"""A model, with or without a system prompt, as a variant. Its calls take the same way as a judge's."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ag2.config import ModelConfig
from ag2.eval import Task, Trace

from ..llm import configs
from ..llm.chat import Reply
from ..llm.chat_model import ChatModel
from ..llm.endpoint import endpoint_of, is_model_config, is_provider_config, missing_key
from ..llm.history import system_texts
from ..llm.interruptions import Refused
from ..llm.models import config_named
from ..llm.run_meter import RunMeter
from ..model.component import Metering, PlannedCall, RunsOn
from ..model.conversation import Message, message
from ..model.errors import InputError
from ..model.outcome import CaseFailed, FailureKind
from ..model.placeholders import fill, placed
from ..model.provenance import VariantInfo
from ..model.secrets import redact
from ..model.spec import Column, ConfigSpec
from ..sources.record import ANSWER, Record, to_trace
from ..sources.text import read_text
from ..sources.values import plain
from .playing import play
from .script import ALWAYS_KNOWN, Script, script_of, unplaced, values_for
from .variant import Variant, checked_template, info_of

PROMPT_SUFFIXES = (".txt", ".md", ".prompt")
_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


class PromptVariant(Variant):
    kind = "prompt"
    metering = Metering.METERED
    can_be_replayed = True
    to_give_a_model = "Add --model, as in --model openai/gpt-4o-mini, or pass model_config=."

    def __init__(
        self,
        config: ModelConfig | None,
        system: str | None,
        template: str | None,
        name: str,
        places: Collection[str] = (),
    ) -> None:
        """With no config of its own, it takes the run's."""
        self.name = name
        self.template = template
        self._config = config
        self._system = system
        self._places = sorted(places)
        """The placeholders of the system prompt. Prompts hold braces for other reasons too, so any other stays text."""
        self._model = None if config is None else ChatModel(config, exactly=True)

    @property
    def short_name(self) -> str:
        return (
            Path(self.name).stem
            if self.name.lower().endswith(PROMPT_SUFFIXES)
            else self.name.partition("/")[2] or self.name
        )

    @property
    def runs_on(self) -> RunsOn:
        return RunsOn.MODEL_LOOP

    @property
    def needs_config(self) -> bool:
        return self._config is None

    @property
    def local_reason(self) -> str | None:
        return None if self._config is None else configs.local_reason(self._config)

    def column(self, side: str) -> Column:
        config = self._config and configs.to_spec(self._config).model_dump()
        arguments = {"config": config, "system": self._system, "template": self.template, "places": self._places}
        return Column(key=side, kind=self.kind, arguments=arguments)

    @classmethod
    def from_column(cls, column: Column) -> "PromptVariant":
        arguments = dict(column.arguments)
        config = arguments.pop("config")
        return cls(
            config and configs.from_spec(ConfigSpec(**config)), name=f"Variant {column.key.upper()}", **arguments
        )

    def model_configs(self, given: Sequence[ModelConfig]) -> list[ModelConfig]:
        return list(given) if self._config is None else [self._config]

    def take_inputs(self, names: Collection[str]) -> set[str]:
        known = set(map(plain, (*names, *ALWAYS_KNOWN)))
        self._places = sorted(name for name in placed(self._system or "") if plain(name) in known)
        return self.needed_inputs() | set(self._places)

    def doubts(self) -> list[str]:
        unfilled = [name for name in sorted(placed(self._system or "")) if name not in self._places]
        if not unfilled:
            return []
        return [f"{self.name} has {{{unfilled[0]}}}, and the suite has no such column, so it is sent as it stands."]

    def unseen(self, task: Task) -> list[str]:
        return [] if self.template is None else unplaced(task, [*placed(self.template), *self._places])

    def info(self, given: Sequence[ModelConfig]) -> VariantInfo:
        used = self.model_configs(given)
        chosen = configs.cache_identity(used[0]) if len(used) == 1 and is_provider_config(used[0]) else None
        settings = ", ".join(
            f"{name}={value!r}" for name, value in (chosen or {}).items() if name not in ("class", "model")
        )
        return info_of(used, self._system, self.template).model_copy(update={"settings": redact(settings) or None})

    def token_limit(self, config: ModelConfig | None) -> int | None:
        limits = (getattr(self._config or config, name, None) for name in _TOKEN_LIMITS)
        return next((limit for limit in limits if isinstance(limit, int)), None)

    def planned_calls(self, task: Task, config: ModelConfig | None, answer_length: int) -> list[PlannedCall]:
        return [PlannedCall(self._config or config, length) for length in self._script(task).lengths(answer_length)]

    async def produce(self, task: Task, config: ModelConfig | None, meter: RunMeter) -> Trace:
        model, last = self._model_for(task, config), None

        async def take_turn(messages: list[Message], question: str) -> Trace:
            nonlocal last
            last = await model.ask(meter, messages, last)
            return _trace_of(last)

        return await play(self._script(task), take_turn, meter)

    def _model_for(self, task: Task, config: ModelConfig | None) -> ChatModel:
        if self._model is not None and (self._config is not None or self._model.config is config):
            return self._model
        if config is None:
            raise Refused(f"{self.name} has no model for task {task.task_id!r}. Pass model_config.")
        if problem := missing_key(config):
            raise Refused(problem)
        self._model = ChatModel(config, exactly=True)
        return self._model

    def _script(self, task: Task) -> Script:
        """With one system message, since many models' chat templates take no second."""
        script = script_of(task, self.template, self._places)
        own = [] if self._system is None else [fill(self._system, values_for(task, self._places))]
        texts = [*own, *system_texts(script.opening)]
        rest = [said for said in script.opening if said["role"] != "system"]
        return Script([message("system", "\n\n".join(texts)), *rest] if texts else rest, script.turns, script.questions)


def _trace_of(reply: Reply) -> Trace:
    """A reply that was cut off is still the answer that a user would get, unless there is nothing of it."""
    if not reply.text.strip() and reply.is_cut_off:
        raise CaseFailed(FailureKind.NO_ANSWER, "Its reply was cut off before any answer. Raise its token limit.")
    if not reply.text.strip() and reply.is_refusal:
        raise CaseFailed(FailureKind.PROVIDER_ERROR, f"Its provider withheld the reply ({reply.finish_reason}).")
    record = Record(steps=[(ANSWER, reply.text)])
    if reply.tokens is not None:
        record.input_tokens, record.output_tokens = reply.tokens.input, reply.tokens.output
    return to_trace(record)


def prompt_variant(
    config: ModelConfig | str | None = None,
    *,
    system: str | os.PathLike[str] | None = None,
    template: str | None = None,
) -> PromptVariant:
    """A variant that is one call to a model for each turn.

    Args:
        config: An AG2 model config, or "provider/model". Leave its API key out, so that it can run on workers.
            None takes the run's `model_config`.
        system: The system prompt, as text or as a `Path`. It may place the task's inputs, as in {language}.
        template: The first user message, such as "Passage: {context} Question: {input}".
    """
    config = config_named(config) if isinstance(config, str) else config
    if config is not None and not is_model_config(config):
        raise InputError(
            f'prompt_variant takes an AG2 model config or "provider/model", not a {type(config).__name__}.'
        )
    endpoint = config and endpoint_of(config)
    name = f"{endpoint.provider}/{endpoint.model}" if endpoint else "The prompt"
    return PromptVariant(
        config,
        _text_of(system),
        checked_template(template),
        os.fspath(system) if isinstance(system, os.PathLike) else name,
    )


def _text_of(system: Any) -> str | None:
    if isinstance(system, os.PathLike):
        if not (text := read_text(system).replace("\r\n", "\n").strip()):
            raise InputError(f"The prompt {os.fspath(system)} is empty. For a model with no prompt, name the model.")
        return text
    if system is not None and not isinstance(system, str):
        raise InputError(f"system= takes a prompt's text or a Path, not a {type(system).__name__}.")
    if system and (os.path.isfile(system) or (system.lower().endswith(PROMPT_SUFFIXES) and len(system.split()) == 1)):
        raise InputError(
            f"system={system!r} is the name of a file. To read it, pass system=Path({system!r}), or in a run file, "
            "call the key prompt."
        )
    return system or None
