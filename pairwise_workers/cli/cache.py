"""`pairwise cache`."""

from typing import Annotated

import typer

from .flags import PLACE, Flags, with_flags


@with_flags(PLACE)
def cache(flags: Flags, clear: Annotated[bool, typer.Option("--clear", help="Empty it.")] = False) -> None:
    """Show the size of the judge cache, or empty it."""
    from ..api import cache_size
    from .choices import choose

    choices = choose(flags)
    replies, size = cache_size(choices.settings, choices.command.folder, clear=clear)
    held = f"{replies:,} replies, {size / 2**20:.1f} MB"
    typer.echo(f"Removed {held}." if clear else f"The cache holds {held} of {choices.settings.cache_mb:g} MB.")
