"""The options that spread one command's work: over a Ray cluster, or over the jobs of a CI matrix."""

from typing import TYPE_CHECKING, Any

import click

from driftgate.cli.options import together

if TYPE_CHECKING:
    from driftgate.engine.executor import Placement

ray = together(
    click.option("--ray", metavar="ADDRESS", help="Work on this Ray cluster; `local` starts one here."),
    click.option("--workers", type=click.IntRange(1, 256), help="With --ray: how many. Default: as many as fit."),
    click.option("--num-cpus", type=click.FloatRange(0.01, 1024), help="With --ray: CPUs for a worker. Default: 1."),
    click.option("--num-gpus", type=click.FloatRange(0, 1024), help="With --ray: GPUs for a worker. Default: 0."),
    click.option("--worker-env", multiple=True, metavar="NAME", help="With --ray: a variable to pass on; repeatable."),
)
shard = click.option("--shard", metavar="K/N", help="Only the K-th of N parts of the cases; `merge` joins the reports.")


def placement(arguments: dict[str, Any]) -> "Placement":
    """The `ray` options, taken out of a command's arguments."""
    from driftgate.engine.executor import Placement

    return Placement(**{name: arguments.pop(name) for name in Placement.__struct_fields__})
