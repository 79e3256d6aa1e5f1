"""The way from a result to its themes, saved with it, as `explain` and the command line take it."""

import asyncio
import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ag2.config import ModelConfig

from ..ledger.account import Account
from ..llm.endpoint import endpoint_of, is_model_config, missing_key
from ..llm.models import at_its_provider
from ..llm.prices import missing_price
from ..model.errors import InputError, RunError, RunRefusedError, SaveError
from ..model.options import RunOptions
from ..model.settings import Settings
from ..model.threads import in_thread
from ..model.usage import Spend, total
from ..results.loading import load_result
from ..results.result import PairwiseResult
from ..results.theme_wording import left_undone
from ..results.themes import Explanation, Themes
from ..results.wording import count, usage_sentence
from ..runs.files import locked
from ..runs.local_workers import CONTROLLER_SLOTS
from ..submission.checks import check_concurrency, writable_folder
from ..submission.execute import open_cluster
from .asking import Asker
from .grouping import Grouping
from .planning import ExplainRequest, plan

logger = logging.getLogger(__name__)


async def explain(
    result: PairwiseResult | str | os.PathLike[str],
    config: ModelConfig | None = None,
    *,
    key: str | None = None,
    size: int | None = None,
    concurrency: int | None = None,
    options: RunOptions | None = None,
    settings: Settings | None = None,
) -> PairwiseResult:
    """Have a model group the judge's reasons into themes. They go into `result.themes`, and into the result's file.

    Args:
        result: A result, or the path of its file.
        config: Any AG2 model config. By default, the run's own judge.
        key: Explain this judge alone.
        size: The most wins of each side to read, drawn at random. The default is 300.
        concurrency: The most calls in flight. The default is 4.
        options: Limits and budgets, for this call alone. With `cache=False` the themes are made anew.
        settings: Whose cache and quota to use. By default, as the PAIRWISE_* variables say.

    Raises:
        InputError: Bad input, before anything is paid for.
        RunError: The provider refused the calls, the model placed no reason, or the file could not be saved.
    """
    if config is not None and not is_model_config(config):
        raise InputError(
            f"explain needs an AG2 model config, such as OpenAIConfig(...), not a {type(config).__name__}."
        )
    choose = None if config is None else lambda _: at_its_provider(config)
    explainer = await in_thread(Explainer, result if isinstance(result, PairwiseResult) else Path(result))
    await explainer.run(ExplainRequest(choose, key, size, concurrency, options or RunOptions()), settings or Settings())
    if explainer.shortfall:
        logger.warning("%s", explainer.shortfall)
    if explainer.path is None and explainer.spent.calls:
        logger.warning("This result has no file in a store folder. To keep its themes, call its save().")
    return explainer.result


class Explainer:
    """However `run` ends, `result` and its file then have all that was paid for."""

    def __init__(self, source: PairwiseResult | Path) -> None:
        """It blocks, to read a file."""
        self.path = _file_of(source) if isinstance(source, PairwiseResult) else source
        self._as_read = None if isinstance(source, PairwiseResult) else _version(source)
        self.result = source if isinstance(source, PairwiseResult) else load_result(source)
        self.spent = Spend()
        """By this call alone."""
        self.shortfall: str | None = None
        """What this call left undone, and why."""
        self._only_failed = False

    async def run(self, request: ExplainRequest, settings: Settings) -> None:
        at_once = check_concurrency(request.concurrency) or CONTROLLER_SLOTS
        groupings, options = await in_thread(plan, self.result, request, settings)
        if not groupings:
            return
        _check(groupings, options)
        folder = writable_folder(self.path.parent if self.path else self.result.store_dir)
        for grouping in groupings:
            reasons = count(sum(len(side.left) for side in grouping.sides.values()), "reason")
            logger.info("Sending %s of %r to %s.", reasons, grouping.key, endpoint_of(grouping.config))
        async with open_cluster(settings, folder, "") as cluster:
            account = await in_thread(Account, cluster.redis, options)
            asker = Asker(account, groupings, options, at_once)
            try:
                await asker.fill()
            finally:  # On a thread that the process waits for, even if it is interrupted now.
                await asyncio.to_thread(self._finish, account, groupings, asker.stop_cause)
        if asker.was_refused:
            raise RunRefusedError(f"{asker.stop_cause} Mend that, and explain the result again.", self.result)
        if self._only_failed:
            raise RunError(f"No themes were made. {self.shortfall} Spent: {usage_sentence(self.spent) or 'nothing.'}")

    def _finish(self, account: Account, groupings: Sequence[Grouping], stop_cause: str | None) -> None:
        spends = [Spend(cost_usd=None)] * len(groupings)
        account.redis.stop_waiting()  # The themes must be saved even if Redis has gone.
        with suppress(RunError):
            spends = account.close(len(groupings))
        self.spent = total(spends)
        made = {one.key: one.stored(spend, stop_cause) for one, spend in zip(groupings, spends, strict=True)}
        self.shortfall = " ".join(dict.fromkeys(filter(None, map(left_undone, made.values())))) or None
        self._only_failed = any(one.count("failed") for one in made.values()) and not any(
            one.placed for one in made.values()
        )
        earlier = self.result.themes
        self.result.set_themes(_merged(earlier, made))
        if self.path is None or self.result.themes == earlier:
            return
        with locked(self.path.parent, self.path.stem):
            # Meanwhile the file may have gained labels or other themes, or its run may have gone on.
            is_as_read = _version(self.path) in (self._as_read, None)
            saved = self.result if is_as_read else load_result(self.path)
            if saved is not self.result:
                if (saved.run_id, saved.created_at) != (self.result.run_id, self.result.created_at):
                    spent = usage_sentence(self.spent) or ""
                    raise SaveError(f"{self.path} now holds another run, so the themes were not saved. {spent}")
                saved.set_themes(_merged(saved.themes, made))
            saved.write(self.path)


def _file_of(result: PairwiseResult) -> Path | None:
    path = result.store_dir and result.store_dir / f"{result.run_id}.json"
    return path if path and path.parent == result.store_dir and path.is_file() else None


def _version(path: Path) -> tuple[int, ...] | None:
    with suppress(OSError):
        found = os.stat(path)
        return found.st_ino, found.st_mtime_ns, found.st_size
    return None


def _check(groupings: Sequence[Grouping], options: RunOptions) -> None:
    for grouping in groupings:
        unpriced = options.max_cost is not None and missing_price(endpoint_of(grouping.config), options.prices)
        if problem := missing_key(grouping.config) or unpriced:
            raise InputError(problem)
    if options.batch:
        logger.warning("Themes do not go through the batch API, so their calls cost the full price.")


def _merged(earlier: Themes, made: Mapping[str, Explanation]) -> Themes:
    """An attempt that placed no reason, as with a wrong API key, does not replace themes that were paid for."""
    by_key = dict(earlier.by_key)
    for key, new in made.items():
        if old := by_key.get(key):
            kept = old if old.placed and not new.placed else new
            by_key[key] = kept.model_copy(update={"usage": total([old.usage, new.usage])})
        elif new.placed or new.usage != Spend():
            by_key[key] = new
    return Themes(by_key=by_key)
