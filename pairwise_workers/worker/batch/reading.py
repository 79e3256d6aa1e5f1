"""Going through a batch's results: which of them to keep, and what they cost."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from ...ledger.batches import Batch
from ...llm.batch.api import batch_cost, is_gone
from ...llm.batch.meter import Result
from ...llm.faults import ProviderError, Remedy
from ...llm.prices import Tokens
from ...model.options import Price
from ...model.usage import Spend
from ...storage.replies import Entry
from .account import Account, read_custom_id


class Reading:
    """Its attributes are known once `entries` has been used up."""

    def __init__(self, batch: Batch, account: Account, prices: Mapping[str, Price], answered: Iterable[int]) -> None:
        """`answered` are the columns that earlier batches have brought a reply for."""
        self.lines = self.own_lines = self.uncounted = 0
        self.is_gone = False
        """The provider no longer has the results, or some of them."""
        self.refusal: str | None = None
        """An error that is the account's."""
        self._batch = batch
        self._endpoints = {column: api.endpoint for column, api in account.apis.items()}
        self._prices = prices
        self._answered = answered
        self._counts: dict[int, Counter[str]] = defaultdict(Counter)
        self._dollars: dict[int, float | None] = defaultdict(float)

    def entries(self, results: Iterable[tuple[str, Result | None]]) -> Iterator[Entry]:
        """An error that is the account's is not kept, so that the call is made again once that has been mended."""
        grave, billed = [], set()
        for text, result in self._as_far_as_they_go(results):
            call = read_custom_id(text, self._batch.tag)
            self.lines += 1
            self.own_lines += call is not None
            if call is None or result is None or not self._batch.covers(call[0]):
                continue
            fault = result.fault
            if (fault is None or result.tokens) and text not in billed:
                billed.add(text)
                self._bill(call[0].column, Tokens(*result.tokens) if result.tokens else None)
            if fault is not None and fault.remedy is Remedy.END_RUN:
                grave.append((call, result, fault))
            else:
                yield *call, result
        # Only the model's other replies tell a request's own error from the account's. It may even quote a prompt.
        working = {self._endpoints[column].model for column in (*self._answered, *self._counts)}
        are_few = len(grave) <= max(2, len(billed) // 100)
        for call, result, fault in grave:
            endpoint = self._endpoints[call[0].column]
            if endpoint.model in working and (are_few or (fault.row and fault.row.doubtful)):
                yield *call, result
            else:
                self.refusal = f"{endpoint} refused the run: {fault.message}"

    def spends(self) -> dict[int, Spend]:
        return {column: Spend(**counts, cost_usd=self._dollars[column]) for column, counts in self._counts.items()}

    def _as_far_as_they_go(self, results: Iterable[tuple[str, Result | None]]) -> Iterator[tuple[str, Result | None]]:
        try:
            yield from results
        except ProviderError as error:
            if not is_gone(error):
                raise
            self.is_gone = True

    def _bill(self, column: int, tokens: Tokens | None) -> None:
        dollars = tokens and batch_cost(self._endpoints[column], tokens, self._prices)
        self.uncounted += tokens is None
        tokens, so_far = tokens or Tokens(0, 0), self._dollars[column]
        self._counts[column].update(calls=1, input_tokens=tokens.input, output_tokens=tokens.output)
        self._dollars[column] = None if dollars is None or so_far is None else so_far + dollars
