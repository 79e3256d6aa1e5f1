"""A run that is under way, or that has ended and is not saved in this folder."""

import shlex
from functools import lru_cache
from math import log
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from ..model.errors import RunError, UnknownRunError
from ..results.verdict import Estimate
from ..stats.decision import Method
from ..stats.tally import Tally
from .background import Busy, Step
from .web import page, patience_of, saved_page, store_of


class Look(NamedTuple):
    place: float
    """From 0 to 1, on a logarithmic scale of the run's tasks."""
    estimate: Estimate


@lru_cache(maxsize=2048)
def estimate_so_far(tally: Tally) -> Estimate:
    """Its interval holds however often someone looks. It decides nothing: that is left to the run's own test."""
    return Estimate(
        decision="inconclusive",
        win_rate=tally.win_rate,
        interval=Method.SEQUENTIAL.interval(tally),
        p_value=None,
        n=tally.n,
        failed=tally.unknown,
        wins=tally.wins,
        losses=tally.losses,
        ties=tally.ties,
        unfinished=0,
    )


def live(request: Request) -> Response:
    store, run_id = store_of(request), request.path_params["run_id"]
    try:
        watched = store.watched(patience_of(request), run_id)
    except Busy:
        raise Busy(Step("Waiting for Redis")) from None
    saved = saved_page(store, run_id)
    if not watched.runs:
        if saved:
            return RedirectResponse(saved)
        missing = f"{store.folder} has no result {run_id!r}"
        if cause := watched.unreadable.get(run_id) or watched.outage:
            raise RunError(f"{missing}, and Redis cannot tell of it. {cause}")
        raise UnknownRunError(f"{missing}, and no run of that id is under way.")
    run = watched.runs[0]

    def place(tasks: int) -> float:
        return log(tasks) / log(max(2, run.tasks))

    looks = {
        key: [Look(place(sum(tally)), estimate_so_far(tally)) for tally in tallies if tally.n]
        for key, tallies in run.looks.items()
    }
    ticks = {10**power: place(10**power) for power in range(len(str(run.tasks))) if place(10**power) < 0.85}
    latest = {key: estimate_so_far(tallies[-1] if tallies else Tally()) for key, tallies in run.looks.items()}
    to_save = shlex.join(["pairwise", "result", run.status.run_id, "--store-dir", str(store.folder)])
    return page(request, "live.html", run=run, looks=looks, latest=latest, ticks=ticks, saved=saved, to_save=to_save)


ROUTES = [Route("/runs/{run_id}/live", live)]
