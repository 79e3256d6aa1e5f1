"""Comparators and agents that workers import by `ref`."""

import asyncio
import os
import signal
import time
from pathlib import Path

from ag2 import Agent, Middleware
from ag2.config import OpenAIConfig
from ag2.eval import PairwiseOutcome, scorer
from ag2.events import ModelMessage, ModelResponse, ToolCallEvent, Usage
from ag2.middleware import BaseMiddleware
from ag2.testing import TestConfig

from pairwise_workers import ref


def part(name, **kwargs):
    return ref(f"{__name__}:{name}", **{key: str(v) if isinstance(v, Path) else v for key, v in kwargs.items()})


def started(journal):
    """The (task id, pid) of every call that a `Longer` with this journal has begun."""
    lines = Path(journal).read_text().splitlines() if Path(journal).exists() else []
    return [tuple(line.split()) for line in lines]


class Longer:
    """The longer answer wins. `trouble` maps a task id, or "*", to a way of going wrong; it ends once `cure` exists."""

    def __init__(self, key="longer", delay=0.0, journal=None, trouble=None, cure=None):
        self.key, self.delay, self.journal, self.trouble, self.cure = key, delay, journal, trouble or {}, cure

    async def compare(self, *, task, trace_a, trace_b, reference_outputs):
        if self.journal:
            with open(self.journal, "a") as journal:
                journal.write(f"{task.task_id} {os.getpid()}\n")
        await asyncio.sleep(self.delay)
        cured = self.cure and os.path.exists(self.cure)
        match None if cured else self.trouble.get(task.task_id, self.trouble.get("*")):
            case "raise":
                raise ValueError(f"cannot compare {task.task_id}")
            case "reset":
                raise ConnectionResetError("reset by peer")
            case "exit":
                raise SystemExit(1)
            case "none":
                return None
            case "nonsense":
                return PairwiseOutcome(winner="both")
            case "hang":
                await asyncio.Event().wait()
            case "block":
                time.sleep(600)
            case "spin":
                while True:
                    pass
            case "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            case "wait":
                while not os.path.exists(self.cure):
                    await asyncio.sleep(0.05)
            case float(seconds):
                await asyncio.sleep(seconds)
        a, b = (len(side.events_of(ModelResponse)[-1].content) for side in (trace_a, trace_b))
        winner = "a" if a > b else "b" if b > a else "tie"
        return PairwiseOutcome(winner=winner, reasoning=f"{a} against {b}", detail={"lengths": (a, b)})


class Witness:
    """Reports everything that a comparator can see of the task and both traces."""

    key = "witness"

    async def compare(self, *, task, trace_a, trace_b, reference_outputs):
        await asyncio.sleep(0.02)
        seen = {"task": repr(task), "reference": reference_outputs, "a": _seen(trace_a), "b": _seen(trace_b)}
        return PairwiseOutcome(winner="b" if trace_a.exception else "tie", detail=seen)


def _seen(trace):
    return {
        "events": [repr(event) for event in trace.events],
        "errors": [repr(event.error) for event in trace.events if hasattr(event, "error")],
        "tokens": trace.tokens.total,
        "exception": repr(trace.exception),
    }


@scorer
def answer_length(outputs):
    return len(outputs["body"])


def weather(city: str) -> str:
    """The weather in a city."""
    if city == "Atlantis":
        raise LookupError("no such city")
    return f"Sunny in {city}"


def _says(text):
    return ModelResponse(ModelMessage(text), usage=Usage(prompt_tokens=11, completion_tokens=len(text)))


terse = Agent("terse", config=TestConfig(_says("Sunny.")))
thorough = Agent(
    "thorough",
    tools=[weather],
    config=TestConfig(
        ToolCallEvent("weather", id="call-1", arguments='{"city": "Oslo"}'),
        ToolCallEvent("weather", id="call-2", arguments='{"city": "Atlantis"}'),
        _says("It is sunny in Oslo."),
        raise_tool_errors=False,
    ),
)
crashing = Agent("crashing", config=TestConfig(ValueError("out of ideas")))


def configured(config):
    return Agent("configured", config=config)


def remote(url, model):
    return Agent(model, config=OpenAIConfig(model, base_url=url))


def stuck():
    async def hang():
        await asyncio.Event().wait()

    agent = Agent("stuck", config=TestConfig("never"))
    agent.prompt(hang)
    return agent


def unbuildable(url):
    return os.environ["A_VARIABLE_THAT_IS_NOT_SET"]


def delegating(url):
    sub = Agent("sub", config=OpenAIConfig("sub", base_url=url, api_key="none", max_retries=0))
    script = TestConfig(ToolCallEvent("task_sub", arguments='{"objective": "Help."}'), "Done.")
    return Agent("boss", config=script, tools=[sub.as_tool(description="Helps.")])


def guarded(url):
    class GuardIsDown(BaseMiddleware):
        async def on_turn(self, call_next, event, context):
            await call_next(event, context)
            raise ConnectionRefusedError("the moderation service is down")

    return remote(url, "m").add_middleware(Middleware(GuardIsDown))


def taking(seconds, blocking):
    async def work():
        await asyncio.sleep(0 if blocking else seconds)
        time.sleep(seconds if blocking else 0)
        return "Answer."

    return Agent("timed", work, config=TestConfig("Done."))
