"""Reading the verdict out of a judge's reply."""

import json
import re
from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, Field

_THINKING = re.compile(r"\A\s*<(think|thinking)>.*?(</\1>|\Z)", re.S)
_OBJECT_START = re.compile(r'\{\s*"')
_decoder = json.JSONDecoder(strict=False)


class JudgeReply(BaseModel, title="Verdict"):
    """Which of the two is better."""

    # AG2's two fields. Reasoning comes first, so that a model that follows the schema thinks before it chooses.
    reasoning: str = Field(description="One to three sentences on what decides it.")
    preferred: Literal["first", "second", "tie"]


def read_verdict(reply: str, prompt: str, template: str) -> JudgeReply | None:
    """The one verdict in a reply, bare, fenced or among prose. None if there is none, or if several disagree.

    A verdict that also stands in the prompt came from an answer, and the judge is only quoting it. An example in
    the user's template did not, and the judge may well reply in its very words.
    """
    found = list(_verdicts(_THINKING.sub("", reply)))
    if found and '"preferred"' in prompt.lower():
        shown, examples = list(_verdicts(prompt)), list(_verdicts(template))
        found = [verdict for verdict in found if shown.count(verdict) <= examples.count(verdict)]
    return found[-1] if len({verdict.preferred for verdict in found}) == 1 else None


def _verdicts(text: str) -> Iterator[JudgeReply]:
    end = 0
    for start in _OBJECT_START.finditer(text):
        if start.start() < end:
            continue
        try:
            parsed, stop = _decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            continue
        fields = {name.lower(): value for name, value in parsed.items()}
        preferred = str(fields.get("preferred")).strip().lower()
        if preferred in ("first", "second", "tie"):
            end = stop
            yield JudgeReply.model_validate({"preferred": preferred, "reasoning": str(fields.get("reasoning") or "")})
