"""Comparators that misbehave in ways that matter to an operator."""

import logging
import os
import threading

from ag2.eval import PairwiseOutcome

from pairwise_workers.model.outcome import CaseFailed, FailureKind


class Indiscreet:
    """Logs its worker's secrets, and then raises them."""

    key = "indiscreet"

    async def compare(self, *, task, trace_a, trace_b, reference_outputs):
        secrets = f"{os.environ['OPENAI_API_KEY']} and {os.environ['PAIRWISE_REDIS_URL']}"
        logging.getLogger(__name__).warning("My secrets are %s", secrets)
        raise ValueError(secrets)


class NeverBuilt:
    """On a worker its constructor hangs, and with it the thread that finds the worker its work."""

    key = "never"

    def __init__(self):
        if "PAIRWISE_HEALTH_FILE" in os.environ:
            threading.Event().wait()

    async def compare(self, **case):
        return PairwiseOutcome(winner="tie")


class Unlabelled:
    """Fails every case for want of data, which does not end a run."""

    key = "human"

    async def compare(self, **case):
        raise CaseFailed(FailureKind.MISSING_DATA, "Nobody labelled this pair.")
