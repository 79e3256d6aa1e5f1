"""Help pages in which a switch has no type beside it. Typer prints `<bool>` there, as if it took a value."""

from typing import Any

from typer.core import TyperCommand, TyperGroup


class HelpCommand(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_types_of_switches(ctx)
        super().format_help(ctx, formatter)


class HelpGroup(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_types_of_switches(ctx)
        super().format_help(ctx, formatter)


def _hide_types_of_switches(ctx: Any) -> None:
    for parameter in ctx.command.get_params(ctx):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
