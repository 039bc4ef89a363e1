"""`run`: the whole project to one verdict, or one input through a policy."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from driftgate.cli import console, options, scaling
from driftgate.errors import DriftgateError

if TYPE_CHECKING:
    from driftgate.project.config import Project


@click.command()
@click.argument("contract", required=False)
@click.argument("given", metavar="[INPUT]", required=False)
@options.config
@click.option("--set", "-s", "only", help="The same as CONTRACT; also a golden set's path or alias.")
@click.option("--dry-run", is_flag=True, help="Only check the files, and note the keys that are not set.")
@click.option("--generate", is_flag=True, help="Ask a golden set's generator for the outputs that are null.")
@click.option("--baseline/--no-baseline", default=True, help="Compare with the baseline, or judge this run alone.")
@click.option("--baseline-ref", metavar="REF", help="Also list what was accepted or removed since this git ref.")
@click.option("--all", "with_properties", is_flag=True, help="Check the contracts' properties too, as `fuzz` does.")
@click.option("--bail", is_flag=True, help="Stop after the first contract that does not pass.")
@click.option("--ci/--no-ci", default=None, help="Behave as in CI, or not. Default: by the environment.")
@click.option(
    "--trigger", "-t", type=click.Choice(["cli", "ci", "watch"]), help="What started this run, for the record."
)
@click.option("--quiet", is_flag=True, help="No progress or messages; only the report and errors.")
@click.option("--upload", is_flag=True, help="Send the runs to the team's server. Exit 2 if that fails.")
@click.option("--base-url", help="With --upload: the server. Default: DRIFTGATE_BASE_URL.")
@click.option("--api-key", help="With --upload: its key. Default: DRIFTGATE_API_KEY.")
@options.asking
@scaling.ray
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
        # `run contracts/*.yaml` must not pass for one decision.
        if given.endswith((".yaml", ".yml", ".json")) and os.path.isfile(given):  # noqa: PTH113
            raise click.UsageError(
                f"INPUT is the text to decide, and {given} is a file; `run` alone runs all contracts."
            )
        options.refuse_given(arguments.keys() - {"format", "healthcheck"}, "does not go with an INPUT")
        if arguments["format"] not in (None, "terminal", "json"):
            raise click.UsageError("with an INPUT, --format is text or json.")
        return _decide(contract, given, arguments["format"] == "json", arguments["healthcheck"], **for_one_input)
    options.refuse_given(for_one_input, "needs a CONTRACT and an INPUT")
    options.refuse_given(["only"] if contract else [], "does not go with a CONTRACT")
    options.refuse_given([] if arguments["upload"] else ["base_url", "api_key"], "needs --upload")
    if arguments["dry_run"]:
        formats = ["format"] if arguments["format"] not in ("terminal", "json") else []
        options.refuse_given(["upload", "output", "ray", *formats], "does not go with --dry-run")
    from driftgate.project.running import select_contracts

    only = arguments.pop("only")
    return run_selected(select_contracts(contract or only, arguments.pop("config") or Path()), **arguments)


def run_selected(
    project: "Project",
    *,
    dry_run: bool,
    ci: bool | None,
    quiet: bool,
    trigger: Any,
    with_properties: bool,
    upload: bool = False,
    base_url: str | None = None,
    api_key: str | None = None,
    **arguments: Any,
) -> int:
    import asyncio

    from driftgate.cli.progress import watcher
    from driftgate.project.options import Options
    from driftgate.project.provenance import in_ci
    from driftgate.project.running import run_project

    reporting = options.Reporting(arguments)
    output = project.regtrace and project.regtrace.config.output
    ci = in_ci(project) if ci is None else ci
    colour = {"always": True, "never": False}.get(output.color if output else "auto")
    console.set_style(colour=False if ci and colour is None else colour, quiet=quiet)
    if output:
        reporting.format = reporting.format or output.default_format
        reporting.verbose |= output.explain_by_default
        reporting.output = reporting.output or (project.root / output.report_path if output.report_path else None)
        console.expect_json(reporting.format == "json")
    elif arguments["generate"]:
        raise DriftgateError("--generate is for Regtrace's golden sets; a contract's backend is always asked")
    if dry_run:
        from driftgate.cli.setup import show_valid
        from driftgate.project.validating import validate_project

        return show_valid(validate_project(project, credentials=True), reporting.format == "json")
    console.reserve_stdout()
    chosen = Options(
        trigger=trigger or ("ci" if ci else "cli"), ci=ci, mode="all" if with_properties else "test", **arguments
    )
    server = None
    if upload:
        from driftgate.project import uploading

        server = uploading.upload_target(project, base_url, api_key)
    outcome = asyncio.run(run_project(project, chosen, watcher(), reporting.output, server))
    if server:
        uploading.upload(outcome, server, project)
    for error in outcome.errors:
        named = error.contract in error.error or len(project.contracts) == 1
        console.say(f"error: {error.error}" if named else f"error: {error.contract}: {error.error}")
    if not (regtrace := project.regtrace):
        return reporting.deliver(outcome)
    from driftgate.project.regtrace_database import mirror
    from driftgate.render.regtrace import with_regtrace_keys

    mirror(project, outcome.runs)
    if (
        not reporting.output
        and outcome.runs
        and (suffix := {"json": "json", "markdown": "md"}.get(reporting.format or ""))
    ):
        reporting.output = project.root / ".regtrace" / f"report-{outcome.runs[-1].run_id}.{suffix}"
    return reporting.deliver(outcome, lambda: with_regtrace_keys(outcome, regtrace))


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
