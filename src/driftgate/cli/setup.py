"""Commands that set a project up and check its files."""

from pathlib import Path

import click

from driftgate.cli import console, options
from driftgate.errors import DriftgateError, InvalidInput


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
    console.show_lines(lines)


@click.command()
@click.argument("contract", type=options.FILE, required=False)
@options.dataset
@options.output_format
def validate(contract: Path | None, dataset: Path | None, as_json: bool) -> None:
    """Check a CONTRACT and its cases, or all of the project's, offline.

    Nothing is called, no code is imported and no credential is read.
    """
    from driftgate.project import job
    from driftgate.project.config import is_project_file, load_project
    from driftgate.render.validation import validation_lines

    if contract and not is_project_file(contract):
        valid = [job.validate(contract, dataset=dataset)]
    elif dataset:
        raise DriftgateError("--dataset needs the CONTRACT that it belongs to")
    else:
        project, valid, problems = load_project(contract or Path()), [], []
        for path in project.contracts:
            try:
                valid.append(job.validate(path, root=project.root))
            except InvalidInput as error:
                problems += error.problems
        if problems:
            raise InvalidInput(problems)
    if as_json:
        console.show_json({"status": "pass", "exit_code": 0, "contracts": valid})
    else:
        console.show_lines(line for each in valid for line in validation_lines(each))


@click.command()
def schema() -> None:
    """Print the JSON Schema of a contract, for editors."""
    from driftgate.project.schema import contract_schema

    console.show_json(contract_schema())
