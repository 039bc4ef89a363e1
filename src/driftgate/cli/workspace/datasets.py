"""`driftgate datasets`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from driftgate.cli import console, options
from driftgate.cli.workspace import common
from driftgate.errors import DriftgateError

_CHANGES = "tool prompt model output skill subagent workflow guardrail context behavioral environment"
_version = options.together(
    click.argument("dataset_id"),
    click.option("--version", "-v", "version_id", default="latest", help="latest, v3, 3 or an id."),
    click.option(
        "--shape",
        type=click.Choice(["openai", "trl"], case_sensitive=False),
        help="Whose row shape; by default, openai for SFT and trl for DPO.",
    ),
    common.server,
)


def _file_options(*, needs_output: bool) -> Callable[[Any], Any]:
    return options.together(
        _version,
        click.option("--output", "-o", type=options.FILE, required=needs_output, help="The file to write."),
        click.option(
            "--format",
            "layout",
            type=click.Choice(["jsonl", "parquet"], case_sensitive=False),
            help="By default, from the file's name.",
        ),
        click.option("--split", type=click.Choice(["train", "validation"]), default="train", help="Which rows."),
    )


@click.group()
def datasets() -> None:
    """Build training data from traces. A dataset is named by its id or its name."""


@datasets.command()
@click.argument("name")
@click.option("--agent-name", "--agent", "training_target_agent", required=True, help="Whose traces it is built from.")
@click.option(
    "--type",
    "dataset_type",
    type=click.Choice(["sft", "dpo"], case_sensitive=False),
    default="sft",
    help="sft: whole runs. dpo: pairs of a better and a worse answer, from replays.",
)
@common.shown
def create(as_json: bool, **fields: Any) -> None:
    """Make an empty dataset."""
    from driftgate.render.workspace import dataset_detail
    from driftgate.workspace.datasets import create_dataset

    common.show(common.call(create_dataset, **fields), as_json, dataset_detail)


@datasets.command("list")
@common.agent_filter
@common.paging
@common.shown
def list_(as_json: bool, **fields: Any) -> None:
    """List datasets, newest first."""
    from driftgate.render.workspace import dataset_list
    from driftgate.workspace.datasets import list_datasets

    common.show(common.call(list_datasets, **fields), as_json, dataset_list)


@datasets.command()
@click.argument("dataset_id")
@common.shown
def show(dataset_id: str, as_json: bool) -> None:
    """Show a dataset's versions."""
    from driftgate.render.workspace import dataset_detail
    from driftgate.workspace.datasets import show_dataset

    common.show(common.call(show_dataset, dataset_id=dataset_id), as_json, dataset_detail)


@datasets.command()
@click.argument("dataset_id")
@click.option("--manifest-id", help="The manifest that rows must fit; by default, the active one.")
@click.option("--verdict", "allowed_verdicts", type=common.VERDICTS, multiple=True, help="By default, keep and repair.")
@click.option("--only-passing", is_flag=True, help="Leave out unscored traces, as well as failing ones.")
@click.option("--min-eval-score", type=click.FloatRange(0, 1), help="The lowest quality average.")
@click.option(
    "--ignore-change", "ignore_changes", type=click.Choice(_CHANGES.split()), multiple=True, help="Repeatable."
)
@click.option("--validation-share", type=click.FloatRange(0, 1, max_open=True), help="Set this share of rows aside.")
@click.option("--per-call", is_flag=True, help="A row for each model call, in place of each trace.")
@click.option("--include-test-cases", is_flag=True, help="Also traces that became a contract's cases.")
@click.option("--keep-personal-data", is_flag=True, help="Leave keys, emails and phone numbers as they are.")
@common.policy
@common.shown
def build(as_json: bool, **fields: Any) -> None:
    """Build a dataset's next version."""
    from driftgate.render.workspace import dataset_built
    from driftgate.workspace.dataset_build import build_dataset

    common.show(common.call(build_dataset, **fields), as_json, dataset_built)


def _write(
    dataset_id: str, version_id: str, output: Path | None, layout: str | None, split: str, shape: str | None
) -> None:
    from driftgate.render.parts import plural
    from driftgate.workspace.dataset_files import gzipped, jsonl_chunks, parquet_chunks
    from driftgate.workspace.datasets import export_dataset, show_dataset

    suffix = output.suffix.lower() if output else ""
    is_parquet = layout == "parquet" or (layout is None and suffix == ".parquet")
    if is_parquet and output is None:
        raise DriftgateError("Parquet is not text; name a file with -o")
    version = common.call(show_dataset, dataset_id=dataset_id).version(version_id)
    rows = common.call(export_dataset, dataset_id=dataset_id, version_id=version.id, split=split, shape=shape)
    chunks = parquet_chunks(rows) if is_parquet else jsonl_chunks(rows)
    common.deliver(gzipped(chunks) if suffix == ".gz" else chunks, output)
    if output:
        console.show_lines([f"Wrote {plural(version.splits[split], 'row')} of v{version.version_number} to {output}"])
    if split == "train" and (held := version.splits.get("validation")):
        console.say(f"{plural(held, 'row')} more with --split validation")


@datasets.command()
@_file_options(needs_output=True)
def pull(**arguments: Any) -> None:
    """Write a version to a JSONL or Parquet file."""
    _write(**arguments)


@datasets.command()
@_file_options(needs_output=False)
def export(**arguments: Any) -> None:
    """Write a version to standard output, or to a file."""
    _write(**arguments)


@datasets.command("push-to-hub")
@_version
@click.argument("repo_id")
@click.option("--token", help="A Hugging Face token; by default, HF_TOKEN or your login.")
@click.option("--public/--private", default=False, help="A repository that is public already needs --public.")
@click.option("--split", default="train", show_default=True, help="The Hub's name for the training rows.")
def push_to_hub(
    dataset_id: str, version_id: str, shape: str | None, repo_id: str, token: str | None, public: bool, split: str
) -> None:
    """Push a version to a Hugging Face dataset repository, as Parquet."""
    from driftgate.render.ansi import literal
    from driftgate.render.parts import plural
    from driftgate.workspace import hub
    from driftgate.workspace.datasets import export_dataset, show_dataset

    dataset = common.call(show_dataset, dataset_id=dataset_id)
    version = dataset.version(version_id)
    if split == "validation" and len(version.splits) > 1:
        raise DriftgateError("this version has validation rows of its own; choose another --split for the rest")
    splits = {
        split if own == "train" else own: common.call(
            export_dataset, dataset_id=dataset.id, version_id=version.id, split=own, shape=shape
        )
        for own in version.splits
    }
    note = f"Version {version.version_number} of a Driftgate {dataset.dataset_type.upper()} dataset"
    url = hub.push_to_hub(splits, repo_id, token, public=public, note=note)
    console.show_lines(
        [literal(f"Pushed {plural(version.row_count, 'row')} to {url} ({'public' if public else 'private'}).")]
    )
