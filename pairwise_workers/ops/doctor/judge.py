"""Whether a judge answers: one real case, from this machine, with no retry and no cache."""

import asyncio
import time

from ag2.eval import Task, Trace
from ag2.events import ModelMessage, ModelResponse

from ...comparators.judge import Judge
from ...llm.clients import Clients
from ...llm.endpoint import endpoint_of, missing_key
from ...llm.interruptions import Refused
from ...llm.meter import Meter, current_meter
from ...model.options import RunOptions
from ...model.outcome import CaseFailed, FailureKind
from ...model.secrets import describe, redact
from .finding import Finding, fine, problem, warning

CRITERION = "Which answer is correct?"
_SUMS = ("5", "The sum is 4.")
_SECONDS = 90
_CURES = {
    FailureKind.TRANSIENT: "Check --judge-url, that the server is up, and that the account is within its rate limit.",
    FailureKind.NO_VERDICT: "Choose a model that can reply in JSON.",
}


async def examine_judge(judge: Judge) -> Finding:
    if lacking := missing_key(judge.config):
        return problem("Judge", "This machine cannot call it.", lacking)
    endpoint, clients, started = endpoint_of(judge.config), Clients(), time.monotonic()
    current_meter.set(Meter(RunOptions(max_attempts=1), clients))
    task = Task(task_id="doctor", inputs={"input": "What is 2 + 2?"})
    wrong, right = (Trace(events=[ModelResponse(ModelMessage(text))], exception=None, duration_ms=0) for text in _SUMS)
    try:
        async with asyncio.timeout(_SECONDS):
            outcome = await judge.compare(task=task, trace_a=wrong, trace_b=right, reference_outputs=None)
    except Refused as refusal:
        return problem("Judge", redact(str(refusal)), "Check the API key, the model's name and the account.")
    except CaseFailed as failure:
        return problem("Judge", redact(str(failure)), _CURES.get(failure.kind, "Check the judge's settings."))
    except TimeoutError:
        return problem("Judge", f"{endpoint} gave no verdict in {_SECONDS} s.", _CURES[FailureKind.TRANSIENT])
    except Exception as error:
        return problem("Judge", f"{endpoint}: {describe(error)}", "Check the judge's settings.")
    finally:
        await clients.close()
    if outcome.winner != "b":
        return warning("Judge", f"{endpoint} answers, but did not prefer 2 + 2 = 4 to 5.", "Choose a stronger model.")
    return fine("Judge", f"{endpoint} judged a case rightly in {time.monotonic() - started:.1f} s.")
