"""Following an account's batches at the provider: finding those in doubt, and collecting those that have ended."""

import json
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from itertools import islice

from ...ledger.batches import Batch, BatchState, DriverLedger, Stage
from ...llm.batch.api import RemoteBatch, batch_cost, is_gone
from ...llm.batch.meter import Result
from ...llm.faults import ProviderError, Remedy
from ...llm.interruptions import Refused
from ...llm.prices import Tokens
from ...model.ids import new_token
from ...model.spec import RunSpec
from ...model.status import Status
from ...model.usage import Spend
from ...storage.base import Storage
from ...storage.replies import Entry, place_of, write_replies
from .account import Account, file_name, is_too_large, read_custom_id, stated_limit, tag_of

logger = logging.getLogger(__name__)

# A request to create a batch can outlive its sender. It is given so many leases to show up, and longer if it is large.
_LEASES_TO_APPEAR = 3
_TOKENS_A_SECOND = 250_000
_CLOCK_SLACK_SECONDS = 30
_KEPT_SECONDS = 30 * 24 * 3600
_MOST_LISTED = 1000
_DOWNLOADS = 4
_IN_LABEL = {"name", "first", "last", "requests", "guessed_tokens", "reserved_tokens", "reserved_cost"}
_PASSING = re.compile(r"server_error|internal|timeout|rate_limit", re.I)


def labels_of(batch: Batch) -> dict[str, str]:
    """With these the provider's list can stand in for the journal."""
    return {
        "pairwise_run": f"{batch.tag}-{batch.columns[0]}",
        "pairwise_batch": batch.model_dump_json(include=_IN_LABEL),
    }


class Tracker:
    """Its methods raise `Refused` if the run cannot go on, and whatever the API raises."""

    def __init__(self, account: Account, ledger: DriverLedger, spec: RunSpec, storage: Storage) -> None:
        self.account = account
        self.tag = tag_of(ledger.redis.namespace, spec)
        self._api = account.api
        self._ledger = ledger
        self._spec = spec
        self._storage = storage
        self._short_downloads: Counter[str] = Counter()

    def look_at(self, batch: Batch, state: BatchState) -> None:
        """Take a batch that is out one step further, if it can go."""
        if batch.stage is Stage.UPLOADING:
            self.abandon(batch)
        elif batch.remote_id is not None:
            self._poll(batch, batch.remote_id, state)
        elif batch.until is None:
            seconds = _LEASES_TO_APPEAR * self._ledger.redis.settings.lease_seconds
            seconds += batch.guessed_tokens / _TOKENS_A_SECOND
            self._ledger.open(batch.changed(until=state.now + round(1000 * seconds)))
        else:
            self._search(batch, batch.until, state)

    def begin_search(self, since: int) -> None:
        """For whatever was sent after the last copy of a journal that Redis has lost."""
        self._ledger.open(self._stand_in(f"{since:x}{min(self.account.apis):x}", Stage.SEARCHING, since))

    def adopt_strays(self, state: BatchState, since: int | None = None) -> bool:
        """Take up the labelled batches of this run that the journal lacks. True if there were any."""
        if not self._api.has_labels:
            return False
        known = self.account.own((*state.out, *state.ended))
        latest = since or max((batch.since for batch in known if batch.remote_id), default=None)
        seconds = _KEPT_SECONDS if latest is None else (state.now - latest) / 1000 + _CLOCK_SLACK_SECONDS
        listed = islice(self._api.recent(seconds), _MOST_LISTED)
        return sum(self._adopt(remote, age, state) for remote, age in listed) > 0

    def abandon(self, batch: Batch) -> None:
        """One that the provider never took."""
        self._tidily(lambda: self._api.remove_uploads(file_name(batch.tag, self.account, batch.name)))
        self._ledger.forget(batch)

    def turned_down(self, batch: Batch, refusal: str) -> None:
        """The provider refused a batch as a whole, so it cost nothing."""
        account, verdict = self.account, None
        account.refusals += 1
        if not is_too_large(refusal):
            account.rest(refusal, account.refusals)
            if not _PASSING.search(refusal) or account.refusals >= self._spec.options.max_attempts:
                self.abandon(batch)
                raise Refused(f"{self._api.endpoint} refused a batch: {refusal}")
        elif not account.make_smaller(batch, refusal):
            account.rest(refusal, account.refusals)
        elif batch.only_call is not None and batch.queued_tokens == batch.guessed_tokens:  # It cannot be split.
            is_hopeless = batch.guessed_tokens > (stated_limit(refusal) or batch.guessed_tokens)
            verdict = Result(400 if is_hopeless else 408, f"the request does not fit in a batch: {refusal}")
        if verdict is None or (call := read_custom_id(batch.only_call or "", batch.tag)) is None:
            self.abandon(batch)
        else:
            self._tidily(lambda: self._api.remove_uploads(file_name(batch.tag, account, batch.name)))
            self._close(batch, write_replies(self._storage, batch, [(*call, verdict)]))

    def fetch_again(self, batch: Batch) -> None:
        """One that is on the bill, and whose replies were in a storage that the run has lost."""
        blocks: frozenset[int] = frozenset()
        try:
            if batch.remote_id is not None:
                blocks = write_replies(
                    self._storage, batch, self._entries(batch, self._api.get(batch.remote_id), _Bill())
                )
        except ProviderError as error:
            if not is_gone(error):
                raise
        self._close(batch, blocks)

    def tidy_up(self, batch: Batch) -> None:
        """Once the run has nothing left to do. Until then, a run that Redis loses needs the files of results."""
        if batch.stage is Stage.SEARCHING:
            if not self.adopt_strays(self._ledger.state(with_ended=True), batch.since):
                self._tidily(lambda: self._api.remove_uploads(file_name(batch.tag, self.account)))
                self._ledger.forget(batch)
            return
        for file_id in batch.output_files:
            self._tidily(lambda: self._api.remove_file(file_id))  # noqa: B023
        self._ledger.close(batch.changed(output_files=()), {})

    def _search(self, batch: Batch, until: int, state: BatchState) -> None:
        """Nothing is sent in its place until the provider's list shows that it does not exist."""
        is_late = state.now > until
        found = self._look_for(batch, until, state)
        if found.stage is Stage.SENT or found.has_suspects or not is_late:
            if found != batch:
                self._ledger.open(found)
            return
        # Without its file a late request fails. So what the list shows after this is all that there will be.
        state = self._ledger.state(with_ended=True)
        in_use = [other.input_file for other in state.out if other.name != batch.name]
        prefix = file_name(batch.tag, self.account, batch.name if batch.stage is Stage.CREATING else "")
        self._tidily(lambda: self._api.remove_uploads(prefix, in_use))
        if (found := self._look_for(found, until, state)).stage is Stage.SENT or found.has_suspects:
            self._ledger.open(found)
        else:
            self._ledger.forget(batch)

    def _look_for(self, batch: Batch, until: int, state: BatchState) -> Batch:
        known = {other.remote_id for other in (*state.out, *state.ended)}
        ruled_out, has_suspects = list(batch.ruled_out), False
        for remote, age in self._api.recent((state.now - batch.since) / 1000 + _CLOCK_SLACK_SECONDS):
            if remote.id in known or remote.id in ruled_out:
                continue
            if self._api.has_labels:
                is_it = batch.input_file is not None and remote.input_file == batch.input_file
            elif state.now - 1000 * (age + _CLOCK_SLACK_SECONDS) > until or batch.requests not in (0, remote.requests):
                continue
            elif not remote.has_ended:
                has_suspects = True
                continue
            elif not (is_it := self._has_own_results(remote, batch)):
                ruled_out.append(remote.id)
            if is_it and batch.stage is Stage.CREATING:
                return batch.changed(
                    stage=Stage.SENT, remote_id=remote.id, remote_state=remote.state, has_suspects=False
                )
            if batch.stage is Stage.SEARCHING and (is_it or self._api.has_labels):
                self._adopt(remote, age, state)
        return batch.changed(ruled_out=tuple(ruled_out), has_suspects=has_suspects)

    def _has_own_results(self, remote: RemoteBatch, batch: Batch) -> bool:
        try:
            with closing(self._api.results(remote)) as results:
                call = read_custom_id(next(results, ("", None))[0], batch.tag)
        except ProviderError as error:
            if not is_gone(error):
                raise
            return False
        return call is not None and batch.covers(call[0])

    def _adopt(self, remote: RemoteBatch, age: float, state: BatchState) -> bool:
        """False if it is known, was turned down, or has labels that are not this account's in this run."""
        batch = self._stand_in(new_token(), Stage.SENT, round(state.now - 1000 * age))
        if self._api.has_labels:
            if remote.labels.get("pairwise_run") not in {f"{self.tag}-{column}" for column in self.account.apis}:
                return False
            with suppress(ValueError, LookupError, TypeError):
                label = {name: json.loads(remote.labels["pairwise_batch"])[name] for name in _IN_LABEL}
                batch = Batch.model_validate(batch.model_dump() | label)
        is_known = any(remote.id == b.remote_id or batch.name == b.name for b in (*state.out, *state.ended))
        if is_known or remote.refusal is not None:
            return False
        facts = {"remote_id": remote.id, "remote_state": remote.state, "input_file": remote.input_file}
        self._ledger.open(batch.changed(is_adopted=True, requests=batch.requests or remote.requests, **facts))
        return True

    def _stand_in(self, name: str, stage: Stage, since: int) -> Batch:
        """One that may hold any of the account's calls."""
        model, columns, last = self._api.endpoint.model, tuple(self.account.apis), self._spec.pairs - 1
        return Batch(
            name=name, tag=self.tag, model=model, stage=stage, since=since, columns=columns, first=0, last=last
        )

    def _poll(self, batch: Batch, remote_id: str, state: BatchState) -> None:
        try:
            remote = self._api.get(remote_id)
        except ProviderError as error:
            if not is_gone(error):
                raise
            if state.closing is not Status.CANCELLED:
                raise Refused(
                    f"{self._api.endpoint} does not know batch {remote_id}. Use the API key that it was sent with, or "
                    f"give the batch up with `pairwise cancel {self._spec.run_id}`."
                ) from None
            return self._ledger.forget(batch)
        if remote.refusal is not None:
            return self.turned_down(batch, remote.refusal)
        if remote.has_ended:
            return self._collect(batch, remote)
        if state.closing in (Status.CANCELLED, Status.STOPPED_EARLY) and not remote.was_cancelled:
            self._api.cancel(remote_id)
        if (remote.state, remote.finished) != (batch.remote_state, batch.finished):
            self._ledger.open(batch.changed(remote_state=remote.state, finished=remote.finished))

    def _collect(self, batch: Batch, remote: RemoteBatch) -> None:
        """Its replies are stored before it is closed, and closing it bills it. So a crash only repeats a download."""
        bill, where = _Bill(), f"Batch {remote.id} of {self._api.endpoint}"
        try:
            blocks = write_replies(self._storage, batch, self._entries(batch, remote, bill))
        except ProviderError as error:
            if not is_gone(error):
                raise
            self._close(batch, frozenset())
            if batch.is_adopted:  # An earlier run of this id has used it up.
                return
            raise Refused(f"{where} has ended, and its results are gone. Resume the run to ask again.") from None
        if bill.lines < remote.finished and self._short_downloads[batch.name] < _DOWNLOADS:
            self._short_downloads[batch.name] += 1
            raise ConnectionError(f"batch {remote.id} has {remote.finished} results, and {bill.lines} came")
        if batch.input_file is not None:
            self._tidily(lambda: self._api.remove_file(batch.input_file or ""))
        self.account.refusals = 0
        spends = bill.spends()
        counts = {name: sum(getattr(s, name) for s in spends.values()) for name in ("input_tokens", "output_tokens")}
        answered = sum(spend.calls for spend in spends.values()) - bill.uncounted
        facts = {"remote_state": remote.state, "output_files": self._api.output_files(remote), "answered": answered}
        self._close(batch.changed(**facts, **counts), blocks, spends)
        options = self._spec.options
        if bill.refusal is not None:
            raise Refused(f"{self._api.endpoint} refused the run: {bill.refusal}")
        if bill.uncounted and (options.max_cost or options.max_tokens):
            raise Refused(f"{self._api.endpoint} reports no token counts, so no budget can be kept. Run without one.")
        if not (bill.own_lines or batch.is_adopted or remote.was_cancelled or remote.state == "expired"):
            raise Refused(f"{where} has ended with no result for any of its requests. Resume the run to ask again.")

    def _entries(self, batch: Batch, remote: RemoteBatch, bill: "_Bill") -> Iterator[Entry]:
        """An error that is the account's is not kept, so that the call is made again once that has been mended."""
        grave, billed = [], set()
        for text, result in self._api.results(remote):
            call = read_custom_id(text, batch.tag)
            bill.lines += 1
            bill.own_lines += call is not None
            if call is None or result is None or not batch.covers(call[0]):
                continue
            fault = result.fault
            if (fault is None or result.tokens) and text not in billed:
                billed.add(text)
                tokens = Tokens(*result.tokens) if result.tokens else None
                endpoint = self.account.apis.get(call[0].column, self._api).endpoint
                bill.add(call[0].column, tokens, tokens and batch_cost(endpoint, tokens, self._spec.options.prices))
            if fault is not None and fault.remedy is Remedy.END_RUN:
                grave.append((call, result, fault))
            else:
                yield *call, result
        # Only other requests' success tells a request's own error from the account's. It may even quote a prompt.
        works = grave and (
            billed or any(b.answered for b in self.account.own(self._ledger.state(with_ended=True).ended))
        )
        are_few = len(grave) <= max(2, len(billed) // 100)
        for call, result, fault in grave:
            if works and (are_few or (fault.row and fault.row.doubtful)):
                yield *call, result
            else:
                bill.refusal = fault.message

    def _close(self, batch: Batch, blocks: Collection[int], spends: dict[int, Spend] | None = None) -> None:
        ended = batch.changed(stage=Stage.ENDED, blocks=frozenset(blocks), place=place_of(self._spec), ruled_out=())
        self._ledger.close(ended, spends or {})

    def _tidily(self, remove: Callable[[], None]) -> None:
        """A key that may not delete files is no reason to lose a run."""
        try:
            remove()
        except ProviderError as error:
            if error.status_code in (408, 409, 429) or (
                error.status_code >= 500 and self.account.setbacks < _DOWNLOADS
            ):
                raise
            logger.warning("A file stays at %s: %s", self._api.endpoint, error, extra={"run": self._spec.run_id})


class _Bill:
    """What reading a batch's results has found."""

    def __init__(self) -> None:
        self.lines = self.own_lines = self.uncounted = 0
        self.refusal: str | None = None
        self._counts: dict[int, Counter[str]] = defaultdict(Counter)
        self._dollars: dict[int, float | None] = defaultdict(float)

    def add(self, column: int, tokens: Tokens | None, dollars: float | None) -> None:
        self.uncounted += tokens is None
        tokens, so_far = tokens or Tokens(0, 0), self._dollars[column]
        self._counts[column].update(calls=1, input_tokens=tokens.input, output_tokens=tokens.output)
        self._dollars[column] = None if dollars is None or so_far is None else so_far + dollars

    def spends(self) -> dict[int, Spend]:
        return {column: Spend(**counts, cost_usd=self._dollars[column]) for column, counts in self._counts.items()}
