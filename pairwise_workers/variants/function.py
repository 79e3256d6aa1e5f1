"""A Python function as a variant: plain or async, and of any framework."""

import inspect
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from copy import deepcopy
from functools import partial
from inspect import Parameter
from typing import Any

from ag2 import Agent
from ag2.config import ModelConfig
from ag2.eval import Task, Trace

from ..llm.interruptions import Refused
from ..llm.run_meter import RunMeter
from ..model.context import task_context
from ..model.conversation import Message, images_of
from ..model.errors import InputError
from ..model.placeholders import placed
from ..model.provenance import VariantInfo
from ..model.refs import Ref, ref
from ..model.spec import Column
from ..model.threads import in_thread
from ..sources.values import plain
from .blame import give_up, outside_cause
from .playing import play
from .returns import Streamed, trace_of
from .script import QUESTION_NAMES, input_named, script_of, unplaced
from .variant import Variant, checked_template, info_of

_AS_A_FACTORY = "If it is a factory of agents, pass its arguments in ref()."
_BY_NAME = ("task", "messages", "task_id")
_PLAIN = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


def takes_a_question(candidate: Any, kwargs: Collection[str]) -> bool:
    """Whether it is a function that answers, and not a factory of agents."""
    if not callable(candidate) or inspect.isclass(candidate):
        return False
    first = next(iter(_parameters(candidate)), None)
    return first is not None and first.default is first.empty and first.name != "config" and first.name not in kwargs


class FunctionVariant(Variant):
    kind = "function"
    to_give_inputs = f"For the conversation so far, call the parameter `messages`. {_AS_A_FACTORY}"
    to_see_all = "A function with a `messages` parameter gets the whole task."

    def __init__(self, function: Any, name: str, kwargs: dict[str, Any] | None = None) -> None:
        self.name = name
        self._function = function
        self._kwargs = kwargs or {}
        parameters = _parameters(function) if callable(function) else []
        if not parameters and callable(function) and _takes_anything(function):
            parameters = [Parameter("question", Parameter.POSITIONAL_ONLY)]
        self._open = [parameter for parameter in parameters if parameter.name not in self._kwargs]
        if not self._open:
            raise InputError(f"{name} cannot be asked. Give a function whose first parameter takes the question.")
        try:
            inspect.signature(function).bind_partial(**self._kwargs)
        except TypeError as error:
            raise InputError(f"{name} cannot be called: {error}. Check the arguments in ref().") from None
        self._names = {parameter.name for parameter in self._open}
        self._required = {parameter.name for parameter in self._open if parameter.default is parameter.empty}
        first = self._open[0].name
        self._asked = set(QUESTION_NAMES) | ({first} if self._required.isdisjoint(QUESTION_NAMES) else set())
        self._columns = self._names - self._asked - set(_BY_NAME)
        """The parameters that get the task's input of their name."""
        # A decorator's wrapper shows the signature of what it wraps, and may have other names or none.
        by_place = [p for p in parameters if p.kind is p.POSITIONAL_ONLY] or parameters[:1]
        self._by_place = [p for p in by_place if p.kind is not p.KEYWORD_ONLY]

    def column(self, side: str) -> Column:
        return Column(key=side, kind=self.kind, ref=self.ref, arguments=self._template_argument())

    def info(self, given: Sequence[ModelConfig]) -> VariantInfo:
        return info_of((), None, self.template)

    def needed_inputs(self) -> set[str]:
        return super().needed_inputs() | (self._required & self._columns)

    def take_inputs(self, names: Collection[str]) -> set[str]:
        known = set(map(plain, names))
        return self.needed_inputs() | {name for name in self._columns if plain(name) in known}

    def unseen(self, task: Task) -> list[str]:
        if "messages" in self._names:
            return [] if "task" in self._names else super().unseen(task)
        script, missed = script_of(task), []
        if len(script.turns) > 1 or ("task" not in self._names and any(m["role"] != "system" for m in script.opening)):
            missed.append("the earlier turns")
        if "task" not in self._names:
            named = [*placed(self.template or ""), *self._columns]
            missed += (
                unplaced(task, named)
                if self.template
                else [n for n in task_context(task) if plain(n) not in map(plain, named)]
            )
            missed += ["the system message"] * any(said["role"] == "system" for said in task.inputs.get("messages", ()))
            missed += ["the images"] * any(map(images_of, script.turns))
        return missed

    async def produce(self, task: Task, config: ModelConfig | None, meter: RunMeter) -> Trace:
        async def take_turn(messages: list[Message], question: str) -> Trace:
            try:
                returned = await self._call(self._arguments(task, deepcopy(messages), question))
            except Exception as error:
                if meter.interruption is not None:
                    raise meter.interruption from error
                if (cause := outside_cause(error)) is not None:
                    give_up(cause)
                return Trace(events=[], exception=error, duration_ms=0)
            if isinstance(returned, Agent):
                raise Refused(
                    f"{self.name} was given the question as `{self._open[0].name}`, and made an agent. {_AS_A_FACTORY}"
                )
            return trace_of(returned)

        return await play(script_of(task, self.template), take_turn, meter)

    def _arguments(self, task: Task, messages: list[Message], question: str) -> dict[str, Any]:
        ours = dict.fromkeys(self._asked, question) | {"task": task, "messages": messages, "task_id": task.task_id}
        given = {name: ours[name] if name in ours else input_named(task, name) for name in self._names}
        return {name: value for name, value in given.items() if value is not None or name in self._required}

    async def _call(self, arguments: dict[str, Any]) -> Any:
        """A plain function gets a thread of its own, so it may block. So does the reading of its stream."""
        arguments |= self._kwargs
        by_place = [arguments.pop(parameter.name, parameter.default) for parameter in self._by_place]

        def call() -> Any:
            return _read_out(self._function(*by_place, **arguments))

        returned = call() if inspect.iscoroutinefunction(self._function) else await in_thread(_without_stop, call)
        returned = await returned if inspect.isawaitable(returned) else returned
        if isinstance(returned, AsyncIterator):
            return Streamed([piece async for piece in returned])
        return await in_thread(_read_out, returned) if isinstance(returned, Iterator) else returned


def _read_out(returned: Any) -> Any:
    return Streamed(list(returned)) if isinstance(returned, Iterator) else returned


def _without_stop(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except StopIteration as error:  # An asyncio future refuses to hold one, and would never be done.
        raise RuntimeError("The function raised StopIteration.") from error


def _signature(function: Any) -> list[Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # Some built-ins have no signature.
        return []


def _parameters(function: Any) -> list[Parameter]:
    """Without those that a partial has set, which its signature still shows."""
    bound = function.keywords if isinstance(function, partial) else ()
    return [parameter for parameter in _signature(function) if parameter.kind in _PLAIN and parameter.name not in bound]


def _takes_anything(function: Any) -> bool:
    return any(parameter.kind is parameter.VAR_POSITIONAL for parameter in _signature(function))


def function_name(function: Any) -> str | None:
    function = function.func if isinstance(function, partial) else function
    name = getattr(function, "__name__", type(function).__name__)
    return name if isinstance(name, str) and name.isidentifier() else None


def function_variant(function: Callable[..., Any] | Ref | str, *, template: str | None = None) -> FunctionVariant:
    """A variant that calls a function for each turn.

    Args:
        function: Plain or async. Its first parameter gets the question. One named `messages` gets the whole
            conversation, one named `task` the `Task`, and any other the task's input of that name. As an object it
            runs in this process. Name it as "module:name", or with `ref`, to run it on workers.
        template: Makes the first question from the task's inputs, such as "Passage: {context} Question: {input}".
    """
    target = ref(function) if isinstance(function, str) else function
    if isinstance(target, Ref):
        variant = FunctionVariant(target.load(), target.target, target.kwargs)
        variant.ref = target
    else:
        variant = FunctionVariant(target, function_name(target) or "The function")
    variant.template = checked_template(template)
    return variant
