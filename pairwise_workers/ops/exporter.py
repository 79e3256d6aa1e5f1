"""The HTTP server of `pairwise metrics`: /metrics for Prometheus, /demand for an autoscaler, /healthz for a probe."""

import logging

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ..ledger.connection import Connection
from ..model.errors import InputError, RunError
from ..model.settings import Settings
from ..model.threads import in_thread
from .metrics import FleetCollector

logger = logging.getLogger(__name__)


def serve_metrics(settings: Settings, address: str, port: int) -> None:
    """Until SIGTERM or Ctrl-C."""
    redis = Connection(settings)
    redis.check()
    redis.stop_waiting()
    collector = FleetCollector(redis)

    async def metrics(request: web.Request) -> web.Response:
        body = await in_thread(generate_latest, collector)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def demand(request: web.Request) -> web.Response:
        try:
            return web.json_response({"slots_wanted": await in_thread(collector.slots_wanted)})
        except RunError as error:  # An error makes an autoscaler hold still, where a 0 would end every worker.
            return web.json_response({"error": str(error)}, status=503)

    async def alive(request: web.Request) -> web.Response:
        return web.Response(text="OK")

    def announce(banner: str) -> None:
        logger.info("Metrics are at http://%s:%d/metrics", f"[{address}]" if ":" in address else address, port)

    app = web.Application()
    app.add_routes([web.get("/metrics", metrics), web.get("/demand", demand), web.get("/healthz", alive)])
    try:
        web.run_app(app, host=address, port=port, print=announce, access_log=None, shutdown_timeout=1)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {address}:{port} ({error}). Choose another --port.") from None
