"""The columns whose requests can share a batch, and what a driver has learned of their provider."""

import math
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ...ledger.batches import Batch
from ...llm.batch.api import BatchApi
from ...llm.chat import Quirk
from ...model.digests import sha256
from ...model.spec import RunSpec, Unit

_TOO_LARGE = re.compile(r"token_limit_exceeded|enqueued.tokens?|HTTP 413|request_too_large|too_many_tasks", re.I)
_STATED_LIMIT = re.compile(r"Limit: ([\d,]+) enqueued")
_CUSTOM_ID = re.compile(r"([0-9a-f]+)-(\d{1,12})-(\d{1,6})-(.+)")
_LONGEST_REST = 300.0


@dataclass(eq=False)
class Account:
    apis: dict[int, BatchApi]
    """By column."""
    allowance: float = math.inf
    """How many tokens, by our guess, the provider lets it have queued."""
    quirks: dict[int, frozenset[Quirk]] = field(default_factory=dict)
    """By column: those that have got a reply, so that later calls need not be refused first."""
    trouble: str = ""
    setbacks: int = 0
    """In a row."""
    refusals: int = 0
    """Batches in a row that brought nothing, such as those that the provider turned down as a whole."""
    bad_first_lines: int = 0
    """Batches in a row that it turned down for their first request."""
    _rests_until: float = 0

    @property
    def api(self) -> BatchApi:
        return next(iter(self.apis.values()))

    @property
    def is_resting(self) -> bool:
        return time.monotonic() < self._rests_until

    def own(self, batches: Iterable[Batch]) -> list[Batch]:
        return [batch for batch in batches if batch.columns[0] in self.apis]

    def rest(self, why: str, times: int, asked: float | None = None) -> None:
        """Leave the provider alone for a while, which doubles with the `times` in a row."""
        self.trouble = f"{self.api.endpoint}: {why}"
        self._rests_until = time.monotonic() + (asked or min(_LONGEST_REST, 0.25 * 2 ** min(times, 20)))

    def make_smaller(self, batch: Batch, refusal: str) -> bool:
        """Learn from a batch that was too large. False if its size was not at fault, but others' use of the queue."""
        limit = stated_limit(refusal)
        # For images and some scripts our guess is far too low, so a small batch that keeps being refused is split too.
        if limit is not None and batch.queued_tokens <= limit / (4 if self.refusals < 3 else 20):
            return False
        is_over = limit is not None and batch.queued_tokens > limit
        # Our count of tokens is a guess. So a batch that seemed to fit is made smaller all the same.
        wanted = 0.95 * limit if limit and is_over else batch.queued_tokens * (0.75 if limit else 0.5)
        self.allowance = min(self.allowance, wanted)
        return True


def accounts_of(apis: Mapping[int, BatchApi]) -> list[Account]:
    accounts: list[Account] = []
    for column, api in sorted(apis.items()):
        if same := next((account for account in accounts if account.api.account == api.account), None):
            same.apis[column] = api
        else:
            accounts.append(Account({column: api}))
    return accounts


def is_too_large(refusal: str) -> bool:
    return bool(_TOO_LARGE.search(refusal))


def stated_limit(refusal: str) -> int | None:
    return int(found[1].replace(",", "")) if (found := _STATED_LIMIT.search(refusal)) else None


def tag_of(namespace: str, spec: RunSpec) -> str:
    """The same for a run that is submitted again, and not for its namesake in another fleet or store folder."""
    return sha256(ascii((namespace, spec.run_id, spec.fingerprint, spec.store_dir)).encode()).hex()[:12]


def custom_id(tag: str, unit: Unit, call_id: str) -> str:
    """Within Anthropic's 64 letters, digits and dashes."""
    return f"{tag}-{unit.position}-{unit.column}-{call_id}"


def read_custom_id(text: str, tag: str) -> tuple[Unit, str] | None:
    """None if it is not one of this run's."""
    found = _CUSTOM_ID.fullmatch(text)
    return (Unit(int(found[2]), int(found[3])), found[4]) if found and found[1] == tag else None


def file_name(tag: str, account: Account, batch_name: str = "") -> str:
    """Without a batch's name, how those of all the account's uploads begin."""
    return f"pairwise-{tag}-{min(account.apis)}-{batch_name}"
