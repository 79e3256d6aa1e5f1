"""`pairwise demo`."""

import shlex
import shutil
import sys
from pathlib import Path

from .flags import JSON, PLACE, Flags, with_flags


@with_flags({"store_dir": PLACE["store_dir"]}, JSON)
def demo(flags: Flags) -> None:
    """Compare two small agents on two worker processes, with no API key, and write a report."""
    import asyncio

    import typer

    from ..api import Request, execute, prepare_suite
    from ..model.refs import ref
    from ..model.settings import Settings
    from ..model.text import printable
    from ..report import write_report
    from ..results.result import PairwiseResult
    from ..variants import demo as agents
    from .choices import Command
    from .closing import close_with
    from .progress import showing_progress
    from .summary import short_path

    command = Command(**flags)
    settings = Settings(redis_url=None, workers=2, worker_concurrency=4)  # Embedded, even where a fleet is set.
    request = Request(["contains", "fewer-tokens"], command.folder, "in-its-head", "with-calculator", label="demo")
    a, b = ref(f"{agents.__name__}:in_its_head"), ref(f"{agents.__name__}:with_calculator")

    async def go() -> PairwiseResult:
        with showing_progress(settings) as on_status:
            return await execute(
                await prepare_suite(agents.tasks(), a, b, None, request), settings, on_status=on_status
            )

    typer.echo("Does a calculator help an agent with sums? Starting Redis and two workers.", err=True)
    result = asyncio.run(go())
    close_with(result, command)
    report = write_report(result, command.folder / f"{result.run_id}.html")
    typer.echo(printable(f"Report {short_path(report)}"), err=command.as_json)
    view = shlex.join([_own_command(), "view", str(short_path(command.folder.absolute()))])
    typer.echo(printable(f"To read every case in your browser: {view}"), err=command.as_json)


def _own_command() -> str:
    """After `make demo`, the command is in a virtual environment that the reader has not activated."""
    from .summary import short_path

    installed = Path(sys.executable).with_name("pairwise")
    return "pairwise" if shutil.which("pairwise") or not installed.exists() else str(short_path(installed))
