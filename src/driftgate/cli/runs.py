"""Commands that run contracts and show their reports."""

from pathlib import Path
from typing import Any

import click

from driftgate.cli import console, options


@click.command()
@click.argument("contract", required=False)
@click.argument("given", metavar="[INPUT]", required=False)
@click.option("--config", "-c", type=click.Path(exists=True, path_type=Path), help="The project's driftgate.yaml.")
@options.asking
@options.reporting
@click.option("--backend", "-b", help="With INPUT: the backend that decides.")
@click.option("--input-json", is_flag=True, help="With INPUT: read it as a JSON object.")
@click.option("--id", "case_id", default="runtime", help="With INPUT: the decision's id.")
@click.option("--log", type=options.FILE, help="With INPUT: add the decision to this file, for `check`.")
def run(contract: str | None, given: str | None, **arguments: Any) -> int:
    """Run the whole project, or one CONTRACT of it, to one verdict.

    CONTRACT is a file or a contract's name. With INPUT, make one decision and apply the contract's policy.
    """
    for_one_input = {name: arguments.pop(name) for name in ("backend", "input_json", "case_id", "log")}
    if contract is not None and given is not None:
        options.refuse_given(arguments.keys() - {"as_json", "healthcheck"}, "does not go with an INPUT")
        return _decide(contract, given, arguments["as_json"], arguments["healthcheck"], **for_one_input)
    options.refuse_given(for_one_input, "needs a CONTRACT and an INPUT")
    return _run_project(contract, **arguments)


def _run_project(contract: str | None, config: Path | None, **arguments: Any) -> int:
    import asyncio

    from driftgate.cli.progress import watcher
    from driftgate.project.running import run_project, select_contracts
    from driftgate.project.session import Options

    reporting = options.Reporting(arguments)
    project = select_contracts(contract, config or Path())
    reporting.check_output([project.root / "driftgate.yaml", config])
    console.reserve_stdout()
    outcome = asyncio.run(run_project(project, Options(**arguments), watcher(), reporting.output))
    for error in outcome.errors:
        named = error.contract in error.error or len(project.contracts) == 1
        console.say(f"error: {error.error}" if named else f"error: {error.contract}: {error.error}")
    return reporting.deliver(outcome)


def _decide(
    contract: str,
    text: str,
    as_json: bool,
    healthcheck: bool,
    *,
    backend: str | None,
    input_json: bool,
    case_id: str,
    log: Path | None,
) -> int:
    import asyncio

    from driftgate.cli.progress import Messages
    from driftgate.errors import DriftgateError
    from driftgate.files.json_text import BadJson, parse
    from driftgate.project.deciding import Routed, open_router
    from driftgate.project.running import select_contracts
    from driftgate.render.ansi import literal

    try:
        given = parse(text, unique_keys=True) if input_json else text
    except BadJson as error:
        raise DriftgateError(f"INPUT is not JSON: {error}") from error
    if input_json and not isinstance(given, dict):
        raise DriftgateError("with --input-json, INPUT must be a JSON object")

    async def decide() -> Routed:
        (path,) = select_contracts(contract).contracts
        async with open_router(path, backend, log, Messages(), healthcheck=healthcheck) as router:
            return await router.decide(given, case_id)

    console.reserve_stdout()
    routed = asyncio.run(decide())
    if as_json:
        console.show_json(routed)
    else:
        action = routed.action + (f" -> {routed.fallback_backend}" if routed.fallback_backend else "")
        choice = f"selected {routed.result.selected} · confidence {routed.result.confidence:.3f}"
        console.show_lines([literal(f"{action} · {choice} · route {routed.route_index}")])
    return 0


_one_contract = options.together(
    click.argument("contract", type=options.FILE),
    options.dataset,
    options.backend,
    options.asking,
    options.reporting,
    click.option("--seed", type=click.IntRange(0, 2**63 - 1), help="Seed of the changes; default: fuzz.seed."),
    click.option("--property", "-p", "properties", multiple=True, help="Only this property; repeatable."),
    click.option("--minimize/--no-minimize", default=None, help="Shrink what fails; default: fuzz.minimize."),
)


@click.command()
@click.option("--all", "with_properties", is_flag=True, help="Check the contract's properties too, as `fuzz` does.")
@_one_contract
def test(with_properties: bool, **arguments: Any) -> int:
    """Run one CONTRACT's cases and apply its gates."""
    return _test(mode="all" if with_properties else "test", **arguments)


@click.command()
@_one_contract
def fuzz(**arguments: Any) -> int:
    """Check that a CONTRACT's answers hold when inputs change harmlessly."""
    return _test(mode="fuzz", **arguments)


def _test(contract: Path, dataset: Path | None, backend: str | None, **arguments: Any) -> int:
    import asyncio

    from driftgate.cli.progress import watcher
    from driftgate.project.job import load_job
    from driftgate.project.session import Options, Session
    from driftgate.project.testing import run_test

    reporting = options.Reporting(arguments)
    chosen = Options(**arguments)
    job = load_job(contract, dataset=dataset, backend=backend)
    reporting.check_output(job.files)
    console.reserve_stdout()
    session = Session(job, chosen, watcher())
    record = asyncio.run(run_test(session))
    session.journal.discard()
    return reporting.deliver(record)


@click.command()
@click.argument("report")
@click.option("--contract", "-c", type=options.FILE, help="Apply this contract's gates to the stored answers.")
@options.reporting
def report(report: str, contract: Path | None, **arguments: Any) -> int:
    """Verify and show a stored REPORT, and exit with its status.

    REPORT is a file that any command wrote, or the start of a run's id.
    """
    from driftgate.project.reports import find_report, load_report

    reporting = options.Reporting(arguments)
    reporting.check_output([contract])
    return reporting.deliver(load_report(find_report(report), contract))
