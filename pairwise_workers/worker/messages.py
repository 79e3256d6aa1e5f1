"""The Celery tasks' names and arguments. They carry ids only."""

import re

from pydantic import NonNegativeInt

from ..model.digests import sha256
from ..model.frozen import Frozen
from ..model.spec import RunSpec, Unit, Wave
from ..model.text import printable

COMPARE = "pairwise.compare"
PRODUCE = "pairwise.produce"
CLOSE_WAVE = "pairwise.close_wave"

ARGUMENT_NAMES = ("run", "task", "key", "variant", "wave")
_ARGUMENT = re.compile(r'\w+=(?:"(?:\\.|[^"\\])*"|\S*)')
_NEEDS_QUOTES = re.compile(r'[\s()"\\]|^$')
_LONGEST_VALUE = 150
_UNIT_TASK_ID = re.compile(r"(.+)\.([0-9]{1,15})\.([0-9]{1,15})")


class UnitMessage(Frozen):
    run_id: str
    generation: int
    unit: NonNegativeInt


class WaveMessage(Frozen):
    run_id: str
    wave: str
    """Its name."""


def unit_task_id(run_id: str, generation: int, unit: int) -> str:
    """The same whenever the unit is sent, so that its chord counts it once."""
    return f"{run_id}.{generation}.{unit}"


def unit_message(task_id: str) -> UnitMessage | None:
    """The inverse of `unit_task_id`. None for any other id, such as a callback's."""
    found = _UNIT_TASK_ID.fullmatch(task_id)
    return found and UnitMessage(run_id=found[1], generation=int(found[2]), unit=int(found[3]))


def unit_arguments(spec: RunSpec, unit: Unit, task_id: str) -> str:
    """What Flower shows in place of a unit's message."""
    column = argument("key" if spec.is_case(unit.column) else "variant", spec.column(unit.column).key)
    rivals = (argument("variant", name) for name in spec.rivals_in(unit.column))
    return " ".join((f"run={spec.run_id}", argument("task", task_id), column, *rivals))


def argument(name: str, value: str) -> str:
    """`name=value`, quoted as Flower's search box reads it."""
    value = printable(value).replace("\n", "\\n").replace("\t", "\\t")
    if len(value) > _LONGEST_VALUE:  # The digest keeps apart two long ids that begin alike.
        value = f"{value[: _LONGEST_VALUE - 11]}...{sha256(value.encode()).hex()[:8]}"
    if _NEEDS_QUOTES.search(value):
        value = '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return f"{name}={value}"


def arguments_in(text: str | None) -> list[str]:
    """Each `argument` of a Celery task."""
    return _ARGUMENT.findall(text or "")


def chord_id(run_id: str, wave: Wave) -> str:
    """`drop_chord` in the ledger's `schedule.lua` knows this too."""
    return f"{run_id}.{wave.name}"
