"""Packing calls into as few batches as the limits allow, and sending each so that it can be found again."""

import json
import math
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from ...ledger.batches import Batch, BatchState, DriverLedger, Overtaken, Stage
from ...ledger.spending import NANO
from ...llm.batch.api import NotSentError, batch_cost
from ...llm.batch.meter import Call
from ...llm.faults import ProviderError
from ...llm.prices import Tokens
from ...model.ids import new_token
from ...model.options import RunOptions
from ...model.spec import Unit
from .account import Account, custom_id, file_name, is_too_large
from .tracking import Tracker, labels_of

# Reserved for each reply with no limit of its own, until some have been counted. It allows for a model that reasons.
_UNSEEN_REPLY_TOKENS = 4096


@dataclass
class Budget:
    """What is left, after all that has been reserved. As with a direct call, the last unit may cross the line."""

    cost: float
    tokens: float

    @property
    def is_spent(self) -> bool:
        return self.cost <= 0 or self.tokens <= 0


class Sender:
    """For one account, and one look through the run."""

    def __init__(
        self, tracker: Tracker, ledger: DriverLedger, state: BatchState, budget: Budget, options: RunOptions
    ) -> None:
        self.account: Account = tracker.account
        self._tracker = tracker
        self._ledger = ledger
        self._budget = budget
        self._prices = options.prices
        self._queued = sum(batch.guessed_tokens for batch in self.account.own(state.out))
        self._counted = [batch for batch in self.account.own(state.ended) if batch.answered and batch.requests]
        self._expected: dict[int, tuple[float, int]] = {}
        self._is_full = any(batch.stage is Stage.SEARCHING for batch in self.account.own(state.out))
        self._lines = tempfile.TemporaryFile()  # noqa: SIM115
        self._begin()

    def _begin(self) -> None:
        self._lines.seek(0)
        self._lines.truncate()
        self._columns: set[int] = set()
        self._first = self._last = self._requests = self._guessed = self._tokens = self._cost = 0
        self._last_id = ""

    @property
    def takes_more(self) -> bool:
        return not (self._is_full or self._budget.is_spent or self.account.is_resting)

    def add(self, unit: Unit, calls: Sequence[Call]) -> None:
        """A unit's calls go together, unless the provider's queue has no room for that even when it is empty."""
        account, api, tag = self.account, self.account.apis[unit.column], self._tracker.tag
        guesses = [call.guessed_tokens for call in calls]
        if self._queued + sum(guesses) > account.allowance:
            self._is_full = True
            if self._queued:
                return
            calls, guesses = calls[:1], guesses[:1]
        known = account.quirks.get(unit.column, frozenset())
        lines = [api.line(custom_id(tag, unit, c.id), c._replace(quirks=c.quirks | known)) + b"\n" for c in calls]
        if (
            self._requests + len(lines) > api.most_requests
            or self._lines.tell() + sum(map(len, lines)) > api.most_bytes
        ):
            self.send()
        self._lines.writelines(lines)
        self._first, self._last = self._first if self._requests else unit.position, unit.position
        self._columns.add(unit.column)
        self._requests += len(lines)
        self._last_id = custom_id(tag, unit, calls[-1].id)
        for guess in guesses:
            self._reserve(unit.column, guess)

    def _reserve(self, column: int, guess: int) -> None:
        if column not in self._expected:
            self._expected[column] = self._expect(column)
        correction, reply_tokens = self._expected[column]
        tokens = Tokens(math.ceil(guess * correction), reply_tokens)
        dollars = batch_cost(self.account.apis[column].endpoint, tokens, self._prices) or 0
        self._guessed += guess
        self._queued += guess
        self._tokens += tokens.input + tokens.output
        self._budget.tokens -= tokens.input + tokens.output
        self._cost += round(dollars * NANO)
        self._budget.cost -= round(dollars * NANO)

    def _expect(self, column: int) -> tuple[float, int]:
        """By how much a guess of a prompt's tokens is off, and the tokens of a reply."""
        if not (seen := [batch for batch in self._counted if column in batch.columns]):
            return 1, self.account.apis[column].most_output_tokens or _UNSEEN_REPLY_TOKENS
        guessed = sum(batch.guessed_tokens * batch.answered / batch.requests for batch in seen)
        correction = sum(batch.input_tokens for batch in seen) / guessed if guessed else 1
        return correction, math.ceil(sum(b.output_tokens for b in seen) / sum(b.answered for b in seen))

    def send(self) -> None:
        """Whatever it has been given since the last time."""
        if not self._requests:
            return
        models = sorted({self.account.apis[column].endpoint.model for column in self._columns})
        batch = Batch(
            name=new_token(),
            tag=self._tracker.tag,
            model=", ".join(models),
            stage=Stage.UPLOADING,
            since=self._ledger.state().now,
            columns=tuple(sorted(self._columns)),
            first=self._first,
            last=self._last,
            requests=self._requests,
            only_call=self._last_id if self._requests == 1 else None,
            guessed_tokens=self._guessed,
            queued_tokens=self._queued,
            reserved_tokens=self._tokens,
            reserved_cost=self._cost,
        )
        try:
            self._send(batch)
        finally:
            self._begin()

    def _send(self, batch: Batch) -> None:
        """The journal hears of each step first. Whatever is left half done, the tracker takes up."""
        api = self.account.api
        if not api.has_labels:
            batch = batch.changed(comes_after=next((remote.id for remote, _ in api.listed(0)), ""))
        self._ledger.note_server()  # If Redis has changed meanwhile, these calls may only seem to be missing.
        self._ledger.open(batch)
        self._lines.seek(0)
        try:
            input_file = api.upload(file_name(batch.tag, self.account, batch.name), self._lines)
            self._announce(batch := batch.changed(stage=Stage.CREATING, input_file=input_file))
            remote = api.create(self._lines, input_file, labels_of(batch), partial(self._ledger.open, batch))
        except (ProviderError, NotSentError) as error:
            status = error.status_code if isinstance(error, ProviderError) else 400
            if status != 408 and (status < 500 or status == 501):  # After any other error the batch may exist.
                self._is_full = True
                self._ledger.open(batch.changed(stage=Stage.UPLOADING, until=0))
                if is_too_large(str(error)):
                    self._tracker.turned_down(batch, str(error))
                    return
                bad_lines = api.bad_lines(error) if isinstance(error, ProviderError) else {}
                if self._tracker.fail_bad_lines(batch, bad_lines, self._request_ids()):
                    return
                self._tracker.abandon(batch)
            if isinstance(error, ProviderError) and status in (404, 405, 501):
                raise api.missing(error) from None
            raise
        self._ledger.open(batch.changed(stage=Stage.SENT, remote_id=remote.id, remote_state=remote.state))

    def _request_ids(self) -> Iterator[str]:
        self._lines.seek(0)
        for line in self._lines:
            yield json.loads(line)["custom_id"]

    def _announce(self, batch: Batch) -> None:
        try:
            self._ledger.open(batch)
        except Overtaken:
            if batch.input_file is not None:
                self.account.api.remove_file(batch.input_file)
            raise

    def close(self) -> None:
        self._lines.close()
