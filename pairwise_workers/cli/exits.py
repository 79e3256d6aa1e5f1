"""Exit statuses."""

from enum import IntEnum


class Exit(IntEnum):
    FINE = 0
    GATE_NOT_PASSED = 1
    BAD_INPUT = 2
    RUN_FAILED = 3
    """The run failed, or was cut short by a fault, a budget or a cancel."""
