"""Commands about Driftgate itself."""

import click

COMMANDS: tuple[click.Command, ...] = ()
