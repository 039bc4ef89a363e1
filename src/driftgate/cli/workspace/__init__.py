"""Commands on what production did: traces, manifests, repairs, replays and datasets."""

import click

from driftgate.cli import groups
from driftgate.cli.workspace import checks, datasets, evaluators, manifests, replays, traces

COMMANDS: list[click.Command] = [
    traces.traces,
    manifests.manifests,
    checks.regression_check,
    checks.compat_check,
    checks.repair,
    datasets.datasets,
    evaluators.eval_group,
]
for command in replays.COMMANDS:
    groups.replay.add_command(command)
for command in evaluators.COMMANDS:
    groups.evaluators.add_command(command)
