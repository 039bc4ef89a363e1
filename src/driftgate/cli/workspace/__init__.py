"""Commands on what production did: traces, manifests, repairs, replays and datasets."""

import click

COMMANDS: list[click.Command] = []
