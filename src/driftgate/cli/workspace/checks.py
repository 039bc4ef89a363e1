"""`driftgate regression-check`, `compat-check` and `repair`."""

import os
from pathlib import Path
from typing import Any

import click

from driftgate.cli import console, options
from driftgate.cli.workspace import common
from driftgate.errors import DriftgateError

_checking = options.together(
    common.policy,
    click.option("--traces-output", type=options.FILE, help="Write every graded trace to this JSONL file."),
    options.report_format,
    common.server,
)


def _pull_request() -> dict[str, Any] | None:
    if not (repo := os.environ.get("GITHUB_REPOSITORY")):
        return None
    number = os.environ.get("GITHUB_REF", "").removeprefix("refs/pull/").partition("/")[0]
    return {
        "repo": repo,
        "pr_number": int(number) if number.isdecimal() else None,
        "branch": os.environ.get("GITHUB_HEAD_REF") or os.environ.get("GITHUB_REF_NAME"),
        "commit_sha": os.environ.get("GITHUB_SHA"),
    }


@click.command("regression-check")
@common.agent
@click.option("--candidate", "file", type=options.FILE, help="The manifest to check, as a file.")
@click.option("--candidate-manifest-id", help="Or as a stored one; by default, the id that flush_manifest_for_ci left.")
@click.option("--baseline-manifest-id", help="What to compare with; by default, the active manifest.")
@click.option(
    "--fail-on",
    type=click.Choice(["high", "medium", "none"], case_sensitive=False),
    default="high",
    show_default=True,
    help="The risk at which to exit 1.",
)
@click.option("--trace-window-days", type=common.DAYS, default=30, show_default=True, help="How far back to look.")
@click.option("--dry-run", is_flag=True, help="Store nothing.")
@_checking
def regression_check(file: Path | None, fail_on: Any, traces_output: Path | None, **fields: Any) -> int:
    """Find the production traces that a candidate manifest would break."""
    from driftgate.workspace import regression
    from driftgate.workspace.dataset_files import jsonl_chunks
    from driftgate.workspace.manifest_files import left_id, read_manifest_file

    reporting = options.Reporting(fields, fail_on)
    reporting.check_output([file, *common.store_files()])
    if file and fields["candidate_manifest_id"]:
        raise DriftgateError("give --candidate or --candidate-manifest-id, not both")
    if file:
        fields["candidate"] = read_manifest_file(file, fields["agent_name"])
    elif not (found := fields["candidate_manifest_id"] or left_id()):
        raise DriftgateError(
            "no manifest to check: give --candidate FILE or --candidate-manifest-id, "
            "or call driftgate.flush_manifest_for_ci() first"
        )
    else:
        fields["candidate_manifest_id"] = found
    if traces_output:
        common.deliver(jsonl_chunks(common.call(regression.regression_traces, **fields)), traces_output, file)
    report = common.call(regression.regression_check, pr_context=_pull_request(), **fields)
    reporting.show(report)
    return int(report.fails(fail_on))


@click.command("compat-check")
@common.agent
@click.option("--recompute", is_flag=True, expose_value=False, help="Changes nothing: results are never stale.")
@_checking
def compat_check(traces_output: Path | None, **fields: Any) -> int:
    """Sort an agent's traces into keep, repair, replay and drop, under its latest manifest.

    It exits 0 whatever it finds, and 1 only if it could not look.
    """
    from driftgate.workspace import compatibility
    from driftgate.workspace.dataset_files import jsonl_chunks

    reporting = options.Reporting(fields)
    try:
        reporting.check_output(common.store_files())
        if traces_output:
            common.deliver(jsonl_chunks(common.call(compatibility.compat_traces, **fields)), traces_output)
        report = common.call(compatibility.compat_check, **fields)
    except DriftgateError as error:
        return console.fail(str(error), 1)
    reporting.show(report)
    return 0


@click.group()
def repair() -> None:
    """Rewrite recorded tool calls to fit a new manifest, with no model."""


_pair = options.together(
    click.option("--old-manifest-id", required=True, help="The manifest that the traces ran under."),
    click.option("--new-manifest-id", required=True, help="The manifest to carry them to."),
)


@repair.command()
@_pair
@click.option("--sample-size", type=click.IntRange(1, 50), default=5, show_default=True, help="Traces to show.")
@common.shown
def preview(as_json: bool, **fields: Any) -> None:
    """Show the rules, each with its index, and the traces that they would repair."""
    from driftgate.render.workspace import repair_preview
    from driftgate.workspace.repairs import preview_repair

    common.show(common.call(preview_repair, **fields), as_json, repair_preview)


@repair.command()
@_pair
@click.option("--rule-index", "approved_rule_indices", type=int, multiple=True, help="Only this rule; repeatable.")
@common.shown
def apply(as_json: bool, **fields: Any) -> None:
    """Repair every eligible trace. The originals are kept."""
    from driftgate.render.workspace import repair_batch
    from driftgate.workspace.repairs import apply_repair

    common.show(common.call(apply_repair, **fields), as_json, repair_batch)


@repair.command()
@click.argument("batch_id")
@common.shown
def undo(batch_id: str, as_json: bool) -> None:
    """Take a repair back."""
    from driftgate.render.workspace import repair_batch
    from driftgate.workspace.repairs import undo_repair

    common.show(common.call(undo_repair, batch_id=batch_id), as_json, repair_batch)
