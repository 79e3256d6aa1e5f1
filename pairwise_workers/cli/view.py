"""`pairwise view`."""

from pathlib import Path
from typing import Annotated

import typer

from .flags import PLACE, Flags, with_flags


@with_flags({"config": PLACE["config"]})
def view(
    flags: Flags,
    folder: Annotated[Path | None, typer.Argument(help="The store folder. Default: runs.", show_default=False)] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", help="The port to listen on. Default: 7575, or the next that is free.")
    ] = None,
    address: Annotated[
        str, typer.Option(metavar="IP", help="Beyond loopback, needs PAIRWISE_VIEW_LOGIN=USER:PASSWORD.")
    ] = "127.0.0.1",
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="Where others reach it, such as through a proxy.")
    ] = None,
) -> None:
    """Browse runs and their cases, follow live ones, and label answers."""
    from ..model.logs import configure_logging
    from ..model.text import printable
    from ..viewer.access import Access
    from ..viewer.server import serve
    from .choices import choose

    choices = choose(flags, store_dir=folder and str(folder))
    folder = choices.command.folder
    configure_logging(choices.settings)

    def announce(at: str) -> None:
        typer.echo(printable(f"The viewer of {folder} is at {at} until you press Ctrl-C."))

    serve(folder, choices.settings, Access.checked(address, url), port, announce)
