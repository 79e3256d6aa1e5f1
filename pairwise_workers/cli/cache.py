"""`pairwise cache`."""

from contextlib import closing
from typing import Annotated

import typer

from .flags import PLACE, Flags, with_flags


@with_flags(PLACE)
def cache(flags: Flags, clear: Annotated[bool, typer.Option("--clear", help="Empty it.")] = False) -> None:
    """Show the size of the judge cache, or empty it."""
    from ..ledger.cache import Cache
    from ..runs.cluster import Cluster
    from .choices import choose

    choices = choose(flags)
    replies = size = 0
    for cluster in Cluster.visit(choices.settings, choices.command.folder):
        with closing(cluster):
            replies, size = map(sum, zip((replies, size), Cache(cluster.redis).size(), strict=True))
            if clear:
                Cache(cluster.redis).clear()
    held = f"{replies:,} replies, {size / 2**20:.1f} MB"
    typer.echo(f"Removed {held}." if clear else f"The cache holds {held} of {choices.settings.cache_mb:g} MB.")
