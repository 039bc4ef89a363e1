"""The command, and the groups whose subcommands come from more than one module."""

from typing import Any

import click

from driftgate.version import __version__


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        words = list(ctx.args)
        try:
            return super().invoke(ctx)
        except (click.NoSuchOption, click.BadOptionUsage) as error:
            # No option has been read yet, and the error must still be reported as --format and --output ask.
            if error.ctx:
                error.ctx.command.make_context(None, words, resilient_parsing=True, ignore_unknown_options=True)
            raise


@click.group(cls=_InOrder, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "-V", "--version", message="driftgate %(version)s")
def driftgate() -> None:
    """Know what a change to your AI system breaks, before it ships.

    Exit codes: 0 passed, 1 a gate failed, 2 could not evaluate, 130 interrupted.
    """


class _ReportByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_own = not args or args[0] in self.commands or args[0] in ctx.help_option_names
        return super().parse_args(ctx, args if is_own else ["report", *args])


@click.group(cls=_ReportByDefault)
def replay() -> None:
    """Send stored failures or recorded traces again.

    `replay REPORT` is short for `replay report REPORT`.
    """


@click.group()
def evaluators() -> None:
    """Score stored traces, and measure a judge against your labels."""
