"""The fleet's Prometheus metrics. They are read from Redis at each scrape, so no worker need be alive."""

from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from redis import RedisError

from ..ledger.connection import Connection
from ..ledger.fleet import Fleet
from ..ledger.metrics import backlogs, totals
from ..ledger.spending import NANO
from ..model.errors import RunError
from ..model.outcome import FailureKind
from ..model.status import Status


class FleetCollector(Collector):
    def __init__(self, redis: Connection) -> None:
        self._redis = redis

    def collect(self) -> list[Metric]:
        """While Redis is away there are no figures. Zeros would read as an idle fleet."""
        try:
            found = [*self._work(), *self._totals(), *self._memory()]
        except (RunError, RedisError, OSError):
            found = []
        return [_gauge("redis_up", "1 if Redis answered.", bool(found)), *found]

    def slots_wanted(self) -> int:
        return sum(run.slots_wanted for run in backlogs(self._redis, Fleet(self._redis).workers()))

    def _work(self) -> Iterator[Metric]:
        cards = Fleet(self._redis).workers()
        runs, workers = backlogs(self._redis, cards), [card for card in cards if not card.in_controller]
        by_status = GaugeMetricFamily("pairwise_runs", "Live runs.", labels=["status"])
        for status in Status:
            if not status.ended:
                by_status.add_metric([status], sum(run.status is status for run in runs))
        yield by_status
        yield _gauge("outstanding_cases", "Cases with no outcome yet.", sum(run.cases for run in runs))
        yield _gauge("outstanding_traces", "Traces still to be produced.", sum(run.traces for run in runs))
        yield _gauge("slots_wanted", "Slots that the live runs could use.", sum(run.slots_wanted for run in runs))
        yield _gauge("workers", "Live worker processes.", len(workers))
        yield _gauge("slots", "Their slots.", sum(card.slots for card in workers))
        yield _gauge("slots_busy", "Their slots in use.", sum(card.busy for card in workers))
        stalled = max((card.stalled_seconds for card in workers), default=0)
        yield _gauge("worker_stalled_seconds", "The longest that a worker has stood still.", stalled)

    def _totals(self) -> Iterator[Metric]:
        counted = totals(self._redis)

        def one(name: str, text: str, field: str, unit: int = 1) -> Metric:
            return CounterMetricFamily(f"pairwise_{name}", text, counted.get(field, 0) / unit)

        def by(name: str, text: str, label: str, fields: Mapping[str, str]) -> Metric:
            family = CounterMetricFamily(f"pairwise_{name}", text, labels=[label])
            for value, field in fields.items():
                family.add_metric([value], counted.get(field, 0))
            return family

        cases = {"a": "case:a", "b": "case:b", "tie": "case:t", "failed": "case:f"}
        yield by("cases", "Outcomes of cases.", "outcome", cases)
        yield by("traces", "Runs of a variant on a task.", "outcome", {"produced": "trace:p", "failed": "trace:f"})
        yield by("failures", "Failed cases.", "kind", {kind: f"failure:{kind}" for kind in FailureKind})
        yield by("tokens", "Tokens used.", "direction", {"input": "input_tokens", "output": "output_tokens"})
        yield one("model_calls", "Calls that a provider answered.", "calls")
        yield one("rate_limited_calls", "Calls that got a 429.", "rate_limited")
        yield one("cache_hits", "Calls that the judge cache answered.", "cached_calls")
        yield one("cost_usd", "The cost of calls with a known price.", "nanodollars", NANO)
        yield one("unpriced_calls", "Calls that the cost leaves out.", "unpriced")

    def _memory(self) -> Iterator[Metric]:
        if info := self._redis.info():
            yield _gauge("redis_memory_bytes", "Memory that Redis uses.", int(info.get("used_memory", 0)))
            yield _gauge("redis_max_memory_bytes", "Its maxmemory, or 0.", int(info.get("maxmemory", 0)))


def _gauge(name: str, text: str, value: float) -> Metric:
    return GaugeMetricFamily(f"pairwise_{name}", text, value)
