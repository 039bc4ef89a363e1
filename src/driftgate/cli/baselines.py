"""`baseline`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from driftgate.cli import console, options

if TYPE_CHECKING:
    from driftgate.project.config import Project

_one_contract = click.option("--contract", help="Only this contract, by file or name.")


def _selected(contract: str | None, config: Path | None) -> "Project":
    from driftgate.project.running import select_contracts

    return select_contracts(contract, config or Path())


@click.group()
def baseline() -> None:
    """Pin, change and show what runs are compared with."""


@baseline.command()
@click.argument("run_id", required=False)
@_one_contract
@options.config
def pin(run_id: str | None, contract: str | None, config: Path | None) -> None:
    """Write a run, by default each contract's latest, to a baseline file to commit."""
    from driftgate.project import pinning
    from driftgate.render.ansi import literal
    from driftgate.render.history import baseline_summary

    for path, found, left_out in pinning.pin(_selected(contract, config), run_id):
        console.show_lines([f"pinned {literal(str(path))}: {baseline_summary(found)}"])
        if left_out:
            named = literal(", ".join(left_out), 200)
            console.show_lines(
                [f"  {len(left_out):,} errored, and cannot count as broken until you pin again: {named}"]
            )


@baseline.command()
@_one_contract
@options.config
def unpin(contract: str | None, config: Path | None) -> None:
    """Remove the baseline files, and go back to the last passing run."""
    from driftgate.project import pinning
    from driftgate.render.ansi import literal

    removed = pinning.unpin(_selected(contract, config))
    console.show_lines(
        [*(f"removed {literal(str(path))}" for path in removed), "The baseline is the last passing run."]
    )


@baseline.command()
@click.option("--case", "case_ids", multiple=True, required=True, help="A case's id; repeatable.")
@click.option("--reason", required=True, help="Why the change is intended.")
@click.option("--from", "run_id", metavar="RUN", help="The run to take it from. Default: the latest.")
@_one_contract
@options.config
def accept(
    case_ids: tuple[str, ...], reason: str, run_id: str | None, contract: str | None, config: Path | None
) -> None:
    """Accept single cases' new results into the pinned baseline."""
    from driftgate.project import pinning
    from driftgate.render.ansi import literal

    path = pinning.accept(_selected(contract, config), list(case_ids), reason, run_id)
    console.show_lines([literal(f"accepted {', '.join(case_ids)} in {path}; commit that file")])


@baseline.command()
@_one_contract
@options.config
@options.output_format
def show(contract: str | None, config: Path | None, as_json: bool) -> None:
    """Show the baseline that a run would use."""
    from driftgate.project.baselines import find_baseline
    from driftgate.project.pinning import contracts_of
    from driftgate.render.ansi import literal
    from driftgate.render.history import baseline_summary, reason_lines

    project = _selected(contract, config)
    contracts = {each.name: each for each in contracts_of(project)}
    found = {name: find_baseline(each, project) for name, each in contracts.items()}
    if as_json:
        console.show_json(
            {
                name: each and {"source": each.source, "path": str(each.path), "baseline": each.baseline}
                for name, each in found.items()
            }
        )
        return
    for name, each in found.items():
        if each:
            console.show_lines(
                [f"{literal(name)}: {each.source}, {baseline_summary(each.baseline)}", *reason_lines(each.baseline)]
            )
        elif contracts[name].terms.regression.baseline == "none":
            console.show_lines([f"{literal(name)}: none, since the contract switches the comparison off"])
        else:
            console.show_lines([f"{literal(name)}: last_passing, and no run has passed yet"])
