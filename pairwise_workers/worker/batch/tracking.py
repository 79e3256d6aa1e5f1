"""Following an account's batches at the provider: finding those in doubt, and collecting those that have ended."""

import json
import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Mapping
from contextlib import closing, suppress
from itertools import islice

from ...ledger.batches import Batch, BatchState, DriverLedger, Stage
from ...llm.batch.api import RemoteBatch, is_gone
from ...llm.batch.meter import Result
from ...llm.faults import ProviderError
from ...llm.interruptions import Refused
from ...model.ids import new_token
from ...model.spec import RunSpec
from ...model.status import Status
from ...model.usage import Spend
from ...storage.base import Storage
from ...storage.replies import place_of, write_replies
from .account import Account, file_name, is_too_large, read_custom_id, stated_limit, tag_of
from .reading import Reading

logger = logging.getLogger(__name__)

# A request to create a batch can outlive its sender. It is given so many leases to show up, and longer if it is large.
_LEASES_TO_APPEAR = 3
_TOKENS_A_SECOND = 250_000
_CLOCK_SLACK_SECONDS = 30
_KEPT_SECONDS = 30 * 24 * 3600
_MOST_LISTED = 1000
_DOWNLOADS = 4
# A provider may name only the first bad line of a batch. If that keeps being line 1, every line is bad.
_MOST_BAD_FIRST_LINES = 3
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
        listed = islice(self._api.listed(seconds), _MOST_LISTED)
        return sum(self._adopt(remote, age, state) for remote, age in listed) > 0

    def abandon(self, batch: Batch) -> None:
        """One that the provider never took."""
        self._remove_upload(batch)
        self._ledger.forget(batch)

    def fail_bad_lines(self, batch: Batch, bad_lines: Mapping[int, str], request_ids: Iterable[str]) -> bool:
        """Those that a batch was turned down for, so that the rest can go without them. False if the fault is wider."""
        account = self.account
        account.bad_first_lines = account.bad_first_lines + 1 if 0 in bad_lines else 0
        if not bad_lines or account.bad_first_lines > _MOST_BAD_FIRST_LINES:
            return False
        reading = self._reading(batch, self._ledger.state())
        results = ((text, Result(400, bad_lines[n])) for n, text in enumerate(request_ids) if n in bad_lines)
        try:
            blocks = write_replies(self._storage, batch, reading.entries(results))
        except ProviderError as error:
            if _may_pass(error):
                raise
            return False
        if not blocks or reading.refusal is not None:
            return False
        self._remove_upload(batch)
        self._close(batch, blocks)
        return True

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
            self._remove_upload(batch)
            self._close(batch, write_replies(self._storage, batch, [(*call, verdict)]))

    def fetch_again(self, batch: Batch) -> None:
        """One that is on the bill, and whose replies were in a storage that the run has lost."""
        blocks: frozenset[int] = frozenset()
        try:
            if batch.remote_id is not None:
                results = self._api.results(self._api.get(batch.remote_id))
                blocks = write_replies(self._storage, batch, self._reading(batch).entries(results))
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
        found = self._look_for(batch, state, is_last=False) if batch.candidates is None else batch
        if found.stage is not Stage.SENT and is_late:
            if batch.candidates is None:  # Without its file a late request fails, so the next list is the whole truth.
                self._remove_late_uploads(batch)
            found = self._look_for(found, self._ledger.state(with_ended=True), is_last=True)
            if found.stage is not Stage.SENT and not found.has_suspects:
                return self._ledger.forget(batch)
        if found != batch:
            self._ledger.open(found)

    def _remove_late_uploads(self, batch: Batch) -> None:
        if batch.stage is Stage.CREATING:
            return self._remove_upload(batch)
        in_use = [other.input_file for other in self._ledger.state().out]
        self._tidily(lambda: self._api.remove_uploads(file_name(batch.tag, self.account), in_use))

    def _look_for(self, batch: Batch, state: BatchState, *, is_last: bool) -> Batch:
        ruled_out, suspects = list(batch.ruled_out), []
        for remote, age in self._unknown(batch, state):
            if batch.stage is Stage.CREATING and self._api.has_labels:
                is_it = remote.input_file == batch.input_file
            elif remote.labels:
                is_it = batch.stage is Stage.SEARCHING  # `_adopt` reads them.
            elif not self._api.has_labels and batch.requests not in (0, remote.requests):
                continue
            elif not (self._api.has_labels or remote.has_ended):
                suspects.append(remote.id)
                continue
            elif not (is_it := self._has_own_requests(remote, batch)):
                ruled_out.append(remote.id)
            if is_it and batch.stage is Stage.CREATING:
                return batch.changed(
                    stage=Stage.SENT, remote_id=remote.id, remote_state=remote.state, has_suspects=False
                )
            if is_it:
                self._adopt(remote, age, state, is_own=not remote.labels)
        candidates = tuple(suspects) if is_last else batch.candidates
        return batch.changed(ruled_out=tuple(ruled_out), has_suspects=bool(suspects), candidates=candidates)

    def _unknown(self, batch: Batch, state: BatchState) -> Iterable[tuple[RemoteBatch, float]]:
        """The batches that might be this one, with their ages. The provider's clock decides if nothing else can."""
        known = {*(other.remote_id for other in (*state.out, *state.ended)), *batch.ruled_out}
        seconds = (state.now - batch.since) / 1000 + _CLOCK_SLACK_SECONDS
        is_by_time = batch.stage is Stage.SEARCHING or (batch.comes_after is None and not self._api.has_labels)
        for remote, age in self._api.listed(seconds if batch.comes_after is None else _KEPT_SECONDS):
            if remote.id == batch.comes_after:
                return
            if remote.id in known or (is_by_time and age > seconds and not remote.labels):
                continue
            if batch.candidates is None or remote.id in batch.candidates:
                yield remote, age

    def _has_own_requests(self, remote: RemoteBatch, batch: Batch) -> bool:
        """By the first id in its requests, or else in its results."""
        text = _first(self._api.request_ids(remote), may_be_refused=True)
        text = text or _first(text for text, _ in self._api.results(remote))
        call = read_custom_id(text, batch.tag)
        return call is not None and batch.covers(call[0])

    def _adopt(self, remote: RemoteBatch, age: float, state: BatchState, *, is_own: bool = False) -> bool:
        """False if it is known, was turned down, or has labels that are not this account's in this run."""
        batch = self._stand_in(new_token(), Stage.SENT, round(state.now - 1000 * age))
        if not is_own:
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
            bad_lines = {} if is_too_large(remote.refusal) else remote.bad_lines
            if not self.fail_bad_lines(batch, bad_lines, self._api.request_ids(remote)):
                self.turned_down(batch, remote.refusal)
            return
        if remote.has_ended:
            return self._collect(batch, remote, state)
        if state.closing in (Status.CANCELLED, Status.STOPPED_EARLY) and not remote.was_cancelled:
            self._api.cancel(remote_id)
        if (remote.state, remote.finished) != (batch.remote_state, batch.finished):
            self._ledger.open(batch.changed(remote_state=remote.state, finished=remote.finished))

    def _collect(self, batch: Batch, remote: RemoteBatch, state: BatchState) -> None:
        """Its replies are stored before it is closed, and closing it bills it. So a crash only repeats a download."""
        account, options = self.account, self._spec.options
        reading, where = self._reading(batch, state), f"Batch {remote.id} of {self._api.endpoint}"
        blocks = write_replies(self._storage, batch, reading.entries(self._api.results(remote)))
        is_used_up = batch.is_adopted and reading.is_gone  # By an earlier run of this id.
        if (reading.is_gone or reading.lines < remote.finished) and not is_used_up:
            self._short_downloads[batch.name] += 1
            if self._short_downloads[batch.name] < _DOWNLOADS:
                raise ConnectionError(f"batch {remote.id} has {remote.finished} results, and {reading.lines} came")
            if not reading.lines and (reading.is_gone or remote.answered) and state.closing is not Status.CANCELLED:
                raise Refused(
                    f"{where} has ended, and its results cannot be had. Resume the run to try again. To pay for them "
                    f"anew, first give the batch up with `pairwise cancel {self._spec.run_id}`."
                )
        self._remove_upload(batch)
        account.refusals = 0 if blocks or batch.is_adopted or state.closing else account.refusals + 1
        account.bad_first_lines = 0
        spends = reading.spends()
        counts = {name: sum(getattr(s, name) for s in spends.values()) for name in ("input_tokens", "output_tokens")}
        answered = sum(spend.calls for spend in spends.values()) - reading.uncounted
        facts = {"remote_state": remote.state, "output_files": self._api.output_files(remote), "answered": answered}
        self._close(batch.changed(**facts, **counts), blocks, spends)
        if reading.refusal is not None:
            raise Refused(reading.refusal)
        if reading.uncounted and (options.max_cost or options.max_tokens):
            raise Refused(f"{self._api.endpoint} reports no token counts, so no budget can be kept. Run without one.")
        is_explained = reading.own_lines or batch.is_adopted or remote.was_cancelled or remote.state == "expired"
        if not (is_explained or state.closing) or account.refusals >= options.max_attempts:
            raise Refused(
                f"{where} has ended ({remote.state}) with no result for any of its requests. "
                "Resume the run to ask again."
            )

    def _reading(self, batch: Batch, state: BatchState | None = None) -> Reading:
        answered = [column for column in self.account.apis if state and state.counters.get(f"{column}:calls")]
        return Reading(batch, self.account, self._spec.options.prices, answered)

    def _remove_upload(self, batch: Batch) -> None:
        """If the answer to its upload was lost, only the provider's list of files has its id."""
        if (input_file := batch.input_file) is not None:
            self._tidily(lambda: self._api.remove_file(input_file))
        else:
            self._tidily(lambda: self._api.remove_uploads(file_name(batch.tag, self.account, batch.name)))

    def _close(self, batch: Batch, blocks: Collection[int], spends: dict[int, Spend] | None = None) -> None:
        ended = batch.changed(stage=Stage.ENDED, blocks=frozenset(blocks), place=place_of(self._spec), ruled_out=())
        self._ledger.close(ended, spends or {})

    def _tidily(self, remove: Callable[[], None]) -> None:
        """A key that may not delete files is no reason to lose a run."""
        try:
            remove()
        except ProviderError as error:
            if _may_pass(error) and (error.status_code < 500 or self.account.setbacks < _DOWNLOADS):
                raise
            logger.warning("A file stays at %s: %s", self._api.endpoint, error, extra={"run": self._spec.run_id})


def _may_pass(error: ProviderError) -> bool:
    return error.status_code in (408, 409, 429) or (error.status_code >= 500 and error.status_code != 501)


def _first(ids: Generator[str, None, None], *, may_be_refused: bool = False) -> str:
    """Empty if there is none, or they are gone."""
    try:
        with closing(ids):
            return next(ids, "")
    except ProviderError as error:
        if _may_pass(error) or not (may_be_refused or is_gone(error)):
            raise
        return ""
