"""`serve` and `keys`."""

import click

COMMANDS: tuple[click.Command, ...] = ()
