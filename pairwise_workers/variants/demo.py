"""The two agents and the tasks of `pairwise demo`.

They are real AG2 agents. In place of a language model each has a few rules, so that the demo needs no API key.
"""

import asyncio
import json
import math
import operator
import random
import re
from collections.abc import Sequence
from typing import Any, Self, cast

from ag2 import Agent
from ag2.config import ModelConfig
from ag2.events import (
    BaseEvent,
    ModelMessage,
    ModelResponse,
    ToolCallEvent,
    ToolCallsEvent,
    ToolResultsEvent,
    Usage,
    render_for_prompt,
)

_OPERATIONS = {"plus": operator.add, "minus": operator.sub, "times": operator.mul}
_QUESTION = re.compile(r"([\d,]+) (plus|minus|times) ([\d,]+)")


def tasks(count: int = 90) -> list[dict[str, Any]]:
    draw = random.Random(7)
    made = []
    for number in range(count):
        word = draw.choice(list(_OPERATIONS))
        size, low, high = draw.choice([("small", 10, 30), *[("large", 200, 990)] * 4, ("commas", 1, 9)])
        left, right = sorted((draw.randint(low, high) * (1000 if size == "commas" else 1) for _ in "lr"), reverse=True)
        made.append(
            {
                "task_id": f"sum-{number:02d}",
                "inputs": {"input": f"What is {left:,} {word} {right:,}?"},
                "reference_outputs": {"answer": f"is {_OPERATIONS[word](left, right)}."},
                "tags": [size],
            }
        )
    return made


def calculate(left: str, operation: str, right: str) -> str:
    """Exact arithmetic. It has a bug for the demo to find: it cannot read 1,000."""
    return str(_OPERATIONS[operation](int(left), int(right)))


class _Rules:
    """Calls the tool if it has one. Otherwise it works in its head, and keeps only the leading digits."""

    def copy(self) -> Self:
        return self

    def create(self) -> Any:
        return self._answer

    async def _answer(self, messages: Sequence[BaseEvent], context: Any, *, tools: Any, **_: Any) -> ModelResponse:
        await asyncio.sleep(0.05)
        prompt = " ".join(map(render_for_prompt, messages))
        left, operation, right = _QUESTION.findall(prompt)[0]
        usage = Usage(prompt_tokens=len(prompt) // 4, completion_tokens=8)
        if isinstance(messages[-1], ToolResultsEvent):
            outcome = render_for_prompt(messages[-1].results[0].result.parts[0])
            text = f"The answer is {outcome}." if outcome.isdigit() else "Sorry, my calculator could not read that."
        elif list(tools):
            call = ToolCallEvent(
                "calculate", arguments=json.dumps({"left": left, "operation": operation, "right": right})
            )
            return ModelResponse(tool_calls=ToolCallsEvent([call]), usage=usage)
        else:
            exact = _OPERATIONS[operation](int(left.replace(",", "")), int(right.replace(",", "")))
            digits = 3 if operation == "times" else 2
            text = f"I think the answer is {round(exact, digits - 1 - int(math.log10(exact or 1)))}."
        return ModelResponse(ModelMessage(text), usage=usage)


_MODEL = cast(ModelConfig, _Rules())
in_its_head = Agent("in-its-head", "Answer the sum.", config=_MODEL)
with_calculator = Agent("with-calculator", "Answer the sum. Use the calculator.", config=_MODEL, tools=[calculate])
