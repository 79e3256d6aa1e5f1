"""Listening, until Ctrl-C or SIGTERM."""

import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FrameType

import uvicorn

from ..model.errors import InputError, MissingFileError
from ..model.settings import Settings
from .access import Access
from .app import make_app
from .background import stopping
from .store import Store

_USUAL_PORT = 7575
_PORTS_TO_TRY = 20


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        stopping.set()
        super().handle_exit(sig, frame)


def serve(folder: Path, settings: Settings, access: Access, port: int | None, announce: Callable[[str], None]) -> None:
    """`announce` gets the viewer's address once it listens."""
    if folder.is_file() or (not folder.is_dir() and settings.redis_url is None):
        raise MissingFileError(
            f"There is no folder {folder}. Name the store folder that has your results, or try `pairwise demo`."
        )
    with listen(access.address, port) as listener:
        server = make_server(Store(folder.absolute(), settings), access)
        host, port = listener.getsockname()[:2]
        host = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        # uvicorn raises the signal again once it has stopped. Being told to stop is no failure.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            announce(f"{access.url or f'http://{host}:{port}'}/")
            server.run([listener])


def make_server(store: Store, access: Access) -> uvicorn.Server:
    """It logs no requests, since the path of a labelling link is a secret."""
    config = uvicorn.Config(
        make_app(store, access),
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=3,
    )
    return _Server(config)


def listen(address: str, port: int | None) -> socket.socket:
    """With no port named, the usual one or the next that is free. A link that was sent out has the port in it."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    *first, last = range(_USUAL_PORT, _USUAL_PORT + _PORTS_TO_TRY) if port is None else [port]
    for number in first:
        with suppress(OSError):
            return socket.create_server((address, number), family=family)
    try:
        return socket.create_server((address, last), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"The viewer cannot listen on {address}:{last} ({error}). Choose another --port or --address."
        ) from None
