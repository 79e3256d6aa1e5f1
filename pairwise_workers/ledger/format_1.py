"""A run that release 0.1 stored in Redis. It can be read and stopped as it is, and is upgraded before it goes on.

Its `log` is a stream of every outcome, `pairs` has each pair by position, and `produced` each trace by unit.
"""

from collections.abc import Iterator

from ..model.codec import EncodedPair, decode_format_1_pair, encode_pair
from ..model.errors import TracesGoneError
from ..model.outcome import Mark, Outcome
from ..model.packing import unpack
from ..model.spec import RunSpec
from ..model.status import Status
from .layout import RunKeys, number_of, run_script, unit_of

_HALT = run_script("schedule", "format_1", "halt_format_1")
_PAGE = 200


class Format1Run(RunKeys):
    def halt(self, status: Status, cause: str, *, workers_dead: bool = False) -> None:
        """Call this until the run has ended, since its workers may be gone."""
        self.evaluate(_HALT, str(status), cause, int(workers_dead))

    def read_log(self, spec: RunSpec, after: str) -> tuple[str, list[Outcome]]:
        """The next cursor, and some outcomes after this one. The cursor stays if there are no more for now."""
        entries = self.redis.call("XRANGE", self.key("log"), f"({after}", "+", "COUNT", _PAGE)
        stored = [unpack(fields[1]) for _, fields in entries if fields[1]]
        outcomes = [Outcome.from_format_1(unit_of(fields[0], spec), fields[1:]) for fields in stored]
        return entries[-1][0].decode() if entries else after, [self._with_trace(spec, o) for o in outcomes]

    def _with_trace(self, spec: RunSpec, outcome: Outcome) -> Outcome:
        if outcome.mark is not Mark.PRODUCED:
            return outcome
        return outcome._replace(trace=self.redis.call("HGET", self.key("produced"), number_of(outcome.unit, spec)))

    def pairs(self, spec: RunSpec) -> Iterator[EncodedPair]:
        for start in range(0, spec.pairs, _PAGE):
            for data in self.redis.call("HMGET", self.key("pairs"), *range(start, min(start + _PAGE, spec.pairs))):
                if data is None:
                    raise TracesGoneError("Redis no longer has the run's traces.")
                yield encode_pair(decode_format_1_pair(data))[0]
