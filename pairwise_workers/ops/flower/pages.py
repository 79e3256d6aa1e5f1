"""The pages that Flower gets from the ledger: the runs, one run's failures, and one case."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

from flower.views import BaseHandler
from flower.views.tasks import TaskView
from tornado import template, web

from ...ledger.connection import Connection
from ...model.errors import PairwiseError
from ...model.outcome import Mark
from ...model.status import RunStatus, Status
from ...model.text import printable, shorten
from ...runs.cases import Case, Cases
from ...runs.status import status_of, statuses
from ...worker.messages import unit_arguments, unit_message, unit_task_id
from ...worker.task_events import Ending

T = TypeVar("T")

_RUNS_A_PAGE = 20
_FAILURES_IN_THE_LIST = 5
_FAILURES_A_PAGE = 100
_TEMPLATES = Path(__file__).parent / "templates"
# For a template of Flower's: one of ours to include in it, and before what.
_ADDITIONS = {"navbar.html": ("menu_item.html", "<li "), "tasks.html": ("task_list_style.html", "<input ")}


class Templates(template.Loader):
    """Flower's templates, with our additions, and our own."""

    def _create_template(self, name: str) -> template.Template:
        ours = _TEMPLATES / name
        source = (ours if ours.is_file() else Path(self.root, name)).read_text("utf-8")
        if name in _ADDITIONS:
            addition, before = _ADDITIONS[name]
            source = source.replace(before, f"{{% include {addition} %}}{before}", 1)
        return template.Template(source, name=name, loader=self)


@dataclass(frozen=True)
class CaseRow:
    """All that a page may show of a case. A failure's message and a verdict's reasoning can quote answers."""

    uuid: str
    task_id: str | None
    role: str
    key: str
    state: str
    result: str

    @classmethod
    def of(cls, cases: Cases, case: Case) -> "CaseRow":
        if case.outcome is not None:
            state = "failed" if case.outcome.mark is Mark.FAILED else "done"
        else:
            state = "running" if case.lease_ends else "not run" if cases.state.status.ended else "waiting"
        return cls(
            uuid=unit_task_id(cases.run_id, cases.state.generation, case.number),
            task_id=None if case.task_id is None else printable(case.task_id),
            role="variant" if case.is_trace else "comparator",
            key=printable(case.key),
            state=state,
            result=Ending.of(case.outcome).text if case.outcome else "",
        )


@dataclass(frozen=True)
class RunCard:
    """All that a page may show of a run. Its `cause` can quote a failure's message."""

    run_id: str
    label: str
    status: Status
    figures: dict[str, str]
    batches: list[str]
    failure_count: int
    failures: list[CaseRow]
    next_failures: int | None

    @classmethod
    def of(cls, cases: Cases, status: RunStatus, start: int, limit: int) -> "RunCard":
        count = cases.failure_count()
        failures, following = cases.failures(start, limit) if count else ([], None)
        rows = [CaseRow.of(cases, case) for case in failures]
        label = shorten(printable(status.label or ""), 200)
        batches = [shorten(printable(str(batch)), 300) for batch in status.batches]
        return cls(status.run_id, label, status.status, _figures(cases, status), batches, count, rows, following)


def _figures(cases: Cases, status: RunStatus) -> dict[str, str]:
    figures = {"Done": f"{status.done:,} of {status.total:,}", "Failed": f"{status.failed:,}"}
    if status.traces_total:
        figures["Traces"] = f"{status.traces_done:,} of {status.traces_total:,}"
    rate, seconds = (None, None) if status.status is Status.WAITING_FOR_WORKERS or status.batches else cases.pace()
    figures["Rate"] = "–" if rate is None else f"{rate:,.1f}/s" if rate >= 1 else f"{60 * rate:.3g}/min"
    figures["Time left"] = "–" if seconds is None or cases.state.stopping else str(timedelta(seconds=round(seconds)))
    cost = status.usage.cost_usd
    figures["Cost"] = "unknown" if cost is None else "under $0.01" if 0 < cost < 0.01 else f"${cost:,.2f}"
    return figures


class _LedgerPage(BaseHandler):  # type: ignore[misc]
    async def read(self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls `function` with the connection. If the ledger cannot be read, the page says so and ends here."""
        reader = self.application.reader
        try:
            return await reader.read(function, reader.redis, *arguments)  # type: ignore[no-any-return]
        except PairwiseError as error:
            self.set_status(503)
            self.render("unavailable.html", problem=str(error))
            raise web.Finish from None

    def start_argument(self) -> int:
        return max(0, int(self.get_argument("start", 0, type=int)))


class RunsPage(_LedgerPage):
    @web.authenticated
    async def get(self) -> None:
        start = self.start_argument()
        cards, count = await self.read(_runs, start)
        older = start + _RUNS_A_PAGE if start + _RUNS_A_PAGE < count else None
        self.render("runs.html", cards=cards, title="Runs", next_runs=older)


def _runs(redis: Connection, start: int) -> tuple[list[RunCard], int]:
    """A page of the runs, live ones first and then the latest, and how many there are."""
    latest_first = statuses(redis)[::-1]
    ordered = sorted(latest_first, key=lambda status: status.status.ended)
    shown = [(Cases.of(redis, status.run_id), status) for status in ordered[start : start + _RUNS_A_PAGE]]
    return [RunCard.of(cases, status, 0, _FAILURES_IN_THE_LIST) for cases, status in shown if cases], len(ordered)


class RunPage(_LedgerPage):
    @web.authenticated
    async def get(self, run_id: str) -> None:
        card = await self.read(_run, run_id, self.start_argument())
        if card is None:
            raise web.HTTPError(404, "Redis has no run %r. It may have been deleted, or have expired.", run_id)
        self.render("runs.html", cards=[card], title=f"Run {run_id}", next_runs=None)


def _run(redis: Connection, run_id: str, start: int) -> RunCard | None:
    cases = Cases.of(redis, run_id)
    if cases is None:
        return None
    return RunCard.of(cases, status_of(redis, cases.spec, cases.state), start, _FAILURES_A_PAGE)


class CasePage(_LedgerPage, TaskView):  # type: ignore[misc]
    """In the place of Flower's page of a Celery task, which remains for callbacks and for runs that have gone."""

    @web.authenticated
    async def get(self, uuid: str) -> None:
        task = self.application.events.state.tasks.data.get(uuid)
        found = await self.read(_case, uuid, task and task.args) if unit_message(uuid) else None
        if found is None:
            super().get(uuid)
        else:
            self.render("case.html", run_id=found[0], case=found[1], task=task, uuid=uuid)


def _case(redis: Connection, uuid: str, arguments: str | None) -> tuple[str, CaseRow] | None:
    message = unit_message(uuid)
    cases = message and Cases.of(redis, message.run_id)
    if not message or not cases or not (found := cases.read([message.unit])):
        return None
    case = found[0]
    # Another generation is of the same run resumed, or of a deleted run that had this id.
    is_the_same = message.generation == cases.state.generation or (
        case.task_id is not None and arguments in (None, unit_arguments(cases.spec, case.unit, case.task_id))
    )
    return (cases.run_id, CaseRow.of(cases, case)) if is_the_same else None
