"""The Celery tasks' names and arguments. They carry ids only."""

from pydantic import NonNegativeInt

from ..model.frozen import Frozen

COMPARE = "pairwise.compare"
PRODUCE = "pairwise.produce"
CLOSE_WAVE = "pairwise.close_wave"


class UnitMessage(Frozen):
    run_id: str
    epoch: str
    unit: NonNegativeInt


class WaveMessage(Frozen):
    run_id: str
    epoch: str
    wave: NonNegativeInt


def unit_task_id(run_id: str, epoch: str, unit: int) -> str:
    """The same whenever the unit is sent, so that its chord counts it once."""
    return f"{run_id}.{epoch}.{unit}"


def chord_id(run_id: str, epoch: str, wave: int) -> str:
    return f"{run_id}.{epoch}.wave{wave}"
