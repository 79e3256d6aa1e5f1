"""Log output for our own processes. As a library, the package only emits records."""

import json
import logging
import re
from contextvars import ContextVar
from datetime import UTC, datetime

from .secrets import redact
from .settings import Settings
from .text import printable

_CONTEXT = ("run", "task_id", "key")
_BARE = re.compile(r'[^\s"]+')

_unit: ContextVar[tuple[str, ...]] = ContextVar("logged_unit", default=())


def name_unit(run: str, task_id: str, key: str) -> None:
    """Label every line that this asyncio task logs from now on, those of users' code included."""
    _unit.set((run, task_id, key))


class Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool, timestamps: bool = True) -> None:
        super().__init__()
        self._as_json = as_json
        self._timestamps = timestamps

    def format(self, record: logging.LogRecord) -> str:
        message = redact(super().format(record))
        context = dict(zip(_CONTEXT, _unit.get(), strict=False))
        context |= {name: str(vars(record)[name]) for name in _CONTEXT if name in vars(record)}
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        if self._as_json:
            return json.dumps(
                {"time": time, "level": record.levelname, "logger": record.name, **context, "message": message}
            )
        where = "".join(f"{name}={_quoted(value)} " for name, value in context.items())
        if self._timestamps:
            return printable(f"{time} {record.levelname} {where}{message}")
        return printable(f"{'Warning: ' if record.levelno >= logging.WARNING else ''}{where}{message}")


def _quoted(value: str) -> str:
    return value if _BARE.fullmatch(value) else json.dumps(value, ensure_ascii=False)


def configure_logging(settings: Settings, handler: logging.Handler | None = None, level: int = logging.INFO) -> None:
    """`level` is for our own records. Libraries speak from WARNING up."""
    timestamps = handler is None
    handler = handler or logging.StreamHandler()
    handler.setFormatter(Formatter(as_json=settings.log_format == "json", timestamps=timestamps))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("pairwise_workers").setLevel(level)
    if settings.log_format == "json":
        logging.captureWarnings(True)
