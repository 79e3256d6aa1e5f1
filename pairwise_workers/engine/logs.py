"""Log output for our own processes. As a library, the package only emits records."""

import json
import logging
from datetime import UTC, datetime

from ..model.secrets import redact
from ..model.settings import Settings
from ..model.text import printable

_CONTEXT = ("run", "task_id", "key")


class Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool, timestamps: bool = True) -> None:
        super().__init__()
        self._as_json = as_json
        self._timestamps = timestamps

    def format(self, record: logging.LogRecord) -> str:
        message = redact(super().format(record))
        context = {name: vars(record)[name] for name in _CONTEXT if name in vars(record)}
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        if self._as_json:
            return json.dumps(
                {"time": time, "level": record.levelname, "logger": record.name, **context, "message": message}
            )
        where = "".join(f"{name}={value} " for name, value in context.items())
        prefix = (
            f"{time} {record.levelname} "
            if self._timestamps
            else ""
            if record.levelno < logging.WARNING
            else "Warning: "
        )
        return printable(prefix + where + message)


def configure_logging(settings: Settings, handler: logging.Handler | None = None, level: int = logging.INFO) -> None:
    """`level` is for our own records. Libraries speak from WARNING up."""
    timestamps = handler is None
    handler = handler or logging.StreamHandler()
    handler.setFormatter(Formatter(as_json=settings.log_format == "json", timestamps=timestamps))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("pairwise_workers").setLevel(level)
