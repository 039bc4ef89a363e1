"""Commands that set a project up and check its files."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from driftgate.cli import console, options
from driftgate.cli.workspace import common
from driftgate.errors import DriftgateError

if TYPE_CHECKING:
    from driftgate.project.validating import Validation


@click.command()
@click.option("--dir", "-d", "folder", type=options.FILE, default=".", help="Where to make the project.")
@click.option("--python", metavar="MODULE:FUNCTION", help="Test this function of your app.")
@click.option("--url", help="Test the API at this address; with --model, the model server's address.")
@click.option("--model", help="Test this model, through OpenAI's API.")
@click.option("--force", is_flag=True, help="Replace files that exist.")
def init(folder: Path, python: str | None, url: str | None, model: str | None, force: bool) -> None:
    """Make a small project that is ready to run."""
    from driftgate.project.starter import CASES, CONTRACT, initialise
    from driftgate.render.ansi import literal

    written = initialise(folder, python=python, url=url, model=model, force=force)
    lines = [f"created {literal(str(path))}" for path in written]
    lines += ["", "Next: driftgate run" + ("" if folder == Path() else f" (in {literal(str(folder))})")]
    if python or url or model:
        lines.append("At first that only checks that your app answers.")
        lines.append(f"Then write your own cases in {CASES}, and switch on `contains` in {CONTRACT}.")
        lines.append("With all cases new there is nothing to compare with, so give that one run --no-baseline.")
    console.show_lines(lines)


@click.command()
@click.argument("contract", type=options.FILE, required=False)
@options.dataset
@options.output_format
def validate(contract: Path | None, dataset: Path | None, as_json: bool) -> int:
    """Check a CONTRACT and its cases, or all of the project's, offline.

    Nothing is called, no code is imported and no credential is read.
    """
    from driftgate.project import validating
    from driftgate.project.config import is_project_file, load_project

    if contract and not is_project_file(contract):
        return show_valid([validating.validate(contract, dataset=dataset)], as_json)
    if dataset:
        raise DriftgateError("--dataset needs the CONTRACT that it belongs to")
    return show_valid(validating.validate_project(load_project(contract or Path())), as_json)


def show_valid(valid: "list[Validation]", as_json: bool) -> int:
    from driftgate.render.validation import validation_lines

    if as_json:
        console.show_json({"status": "pass", "exit_code": 0, "contracts": valid})
    else:
        console.show_lines(line for each in valid for line in validation_lines(each))
    return 0


@click.command()
@click.option("--from-run", metavar="RUN", help="Take the outputs of this run, by id or report file.")
@click.option("--from-file", type=options.FILE, help="Take `input` and `output` from this file of cases.")
@click.option(
    "--from-traces",
    type=click.Choice(["all", "failing", "affected"], case_sensitive=False),
    is_flag=False,
    flag_value="all",
    help="Take an agent's stored traces: all (the default), failing, or those that its changed manifest affects.",
)
@click.option("--agent-name", "--agent", help="With --from-traces: whose; not needed if the project lists one agent.")
@click.option("--candidate", type=options.FILE, help="With `affected`: the manifest; by default, the project's.")
@click.option("--since-days", type=common.DAYS, help="With --from-traces: only the last so many days.")
@click.option("--limit", type=click.IntRange(1, 100_000), help="With --from-traces: at most this many cases (200).")
@click.option("--keep-personal-data", is_flag=True, help="With --from-traces: leave keys, emails and phone numbers.")
@click.option("--name", "-n", default="scaffolded", help="The new contract's name, and its file's.")
@click.option("--write", "-w", is_flag=True, help="Write it into the project rather than print it.")
@click.option("--force", is_flag=True, help="Replace a file that exists.")
@options.config
@common.server
def scaffold(
    from_run: str | None,
    from_file: Path | None,
    from_traces: str | None,
    name: str,
    write: bool,
    force: bool,
    config: Path | None,
    **of_traces: Any,
) -> None:
    """Make cases that expect the outputs you already have."""
    from driftgate.project import scaffolding
    from driftgate.project.config import project_for

    project = project_for(config)

    def deliver(text: str, path: Path, count: int) -> None:
        if write:
            scaffolding.write_scaffold(text, path, force=force)
            console.say(f"wrote {count} cases to {path}; read them, since they take these outputs to be right")
        else:
            console.write([text.encode()])

    if from_traces:
        from driftgate.project.trace_cases import TraceScaffold

        options.refuse_given(["from_run", "from_file"], "does not go with --from-traces")
        made = TraceScaffold(common.client(project), project, from_traces, **of_traces)
        deliver(*made.contract(name), len(made.found.cases))
        for note in made.keep_out_of_datasets():
            console.say(note)
        return
    options.refuse_given([*of_traces, "base_url", "api_key"], "needs --from-traces")
    if from_run:
        samples = scaffolding.samples_from_run(from_run, project)
    elif from_file:
        samples = scaffolding.samples_from_file(from_file)
    else:
        raise click.UsageError("give --from-run, --from-file or --from-traces.")
    deliver(*scaffolding.scaffold(samples, name, project), len(samples))


@click.command()
def schema() -> None:
    """Print the JSON Schema of a contract, for editors."""
    from driftgate.project.schema import contract_schema

    console.show_json(contract_schema())
