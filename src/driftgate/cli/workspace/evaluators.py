"""`driftgate eval push`, and the commands of `driftgate evaluators` that score stored traces."""

from typing import Any

import click

from driftgate.cli import console, options, scaling
from driftgate.cli.workspace import common
from driftgate.errors import DriftgateError


def _pairs(settings: tuple[str, ...], option: str) -> list[tuple[str, str]]:
    for setting in settings:
        if not setting.partition("=")[0].strip() or "=" not in setting:
            raise DriftgateError(f"{option} '{setting}' is not of the form name=value")
    return [(name.strip(), value) for name, _, value in (setting.partition("=") for setting in settings)]


@click.group("eval")
def eval_group() -> None:
    """Put your own scores on traces."""


@eval_group.command()
@click.argument("trace_id")
@click.option("--score", "scores", multiple=True, required=True, help="name=value, from 0 to 1; repeatable.")
@click.option("--source", default="cli", show_default=True, help="Who gave the scores.")
@common.shown
def push(trace_id: str, scores: tuple[str, ...], source: str, as_json: bool) -> None:
    """Put scores on one trace. Each replaces one of the same source and name."""
    from driftgate.render.parts import plural
    from driftgate.render.tables import short
    from driftgate.workspace.scoring import push_scores

    def number(name: str, text: str) -> float:
        try:
            if 0 <= (value := float(text)) <= 1:
                return value
        except ValueError:
            pass
        raise DriftgateError(f"the score '{name}' is '{text}'; give a number from 0 to 1, such as 0.9")

    given = [{"name": name, "score": number(name, text)} for name, text in _pairs(scores, "--score")]
    done = common.call(push_scores, trace_id=trace_id, scores=given, source=source)
    line = f"Stored {plural(done.stored, 'score')} on {short(done.trace_id)}; its quality verdict is {done.quality}."
    common.show(done, as_json, lambda _: [line])


@click.command()
@click.option("--agent", "--agent-name", "agent_name", help="For this agent; by default, for the whole workspace.")
@click.option("--template", "template_id", help="A name from `evaluators templates`.")
@click.option("--name", help="Unique for the agent; by default, the template's.")
@click.option("--type", "eval_type", type=click.Choice(["llm_judge", "deterministic"]), help="Needed with no template.")
@click.option("--category", type=click.Choice(["quality", "safety", "rag", "agentic", "custom"]), help="Its group.")
@click.option("--rubric", "prompt_template", help="What a judge is asked; {input} and {output} are filled in.")
@click.option("--threshold", type=click.FloatRange(0, 1), help="The lowest passing score.")
@click.option("--display-name", help="A name for people.")
@click.option("--description", help="One line about it.")
@click.option("--config", multiple=True, help="A template's setting, as name=value; repeatable.")
@common.shown
def add(config: tuple[str, ...], as_json: bool, **fields: Any) -> None:
    """Add an evaluator for stored traces and replays."""
    from driftgate.files.json_text import BadJson, parse
    from driftgate.render.ansi import literal
    from driftgate.workspace.evaluators import add_evaluator

    def typed(name: str, text: str) -> Any:
        try:
            return text if name in ("value", "pattern") else parse(text)
        except BadJson:
            return text

    added = common.call(add_evaluator, config={k: typed(k, text) for k, text in _pairs(config, "--config")}, **fields)
    common.show(added, as_json, lambda _: [literal(f"Added {added.display_name}: {added.id}")])


@click.command("list")
@click.option("--agent", "--agent-name", "agent_name", help="Also list this agent's.")
@common.shown
def list_(agent_name: str | None, as_json: bool) -> None:
    """List the workspace's evaluators."""
    from driftgate.render.workspace import evaluator_list
    from driftgate.workspace.evaluators import list_evaluators

    common.show(common.call(list_evaluators, agent_name=agent_name), as_json, evaluator_list)


@click.command()
@click.argument("evaluator_id")
@common.shown
def remove(evaluator_id: str, as_json: bool) -> None:
    """Remove an evaluator. The scores that it gave stay."""
    from driftgate.render.ansi import literal
    from driftgate.workspace.evaluators import remove_evaluator

    removed = common.call(remove_evaluator, evaluator_id=evaluator_id)
    common.show(removed, as_json, lambda _: [literal(f"Removed {removed.display_name}.")])


@click.command()
@common.shown
def templates(as_json: bool) -> None:
    """List the evaluators that can be added by name."""
    from driftgate.render.workspace import template_list
    from driftgate.workspace.evaluators import list_templates

    common.show(common.call(list_templates), as_json, template_list)


@click.command()
@common.trace_filter
@click.option("--name", "names", multiple=True, help="Only this evaluator; repeatable.")
@click.option("--limit", type=click.IntRange(1), help="At most this many traces, newest first.")
@click.option("--rescore", is_flag=True, help="Also traces that have the score already.")
@click.option("--max-concurrency", type=click.IntRange(1, 256), help="Judge calls at once.")
@options.max_cost
@scaling.ray
@common.shown
def run(as_json: bool, **fields: Any) -> int:
    """Score stored traces. Low scores do not change the exit code; it is 2 if a trace could not be judged."""
    from driftgate.cli.progress import Messages
    from driftgate.render.workspace import evaluators_run
    from driftgate.workspace.base import Workspace
    from driftgate.workspace.evaluating import run_evaluators, run_placed

    if not (placement := scaling.placement(fields)).ray:
        done = common.call(run_evaluators, **fields)
    elif isinstance(workspace := common.client(), Workspace):
        request = common.request_for(run_evaluators, **fields)
        # Ray prints its own warnings there.
        console.reserve_stdout()
        done = run_placed(workspace, request, placement, Messages())
    else:
        raise DriftgateError("a server scores traces by itself; for --ray, name its database in DRIFTGATE_STORE")
    common.show(done, as_json, evaluators_run)
    return 2 if any(tally.errored for tally in done.evaluators.values()) else 0


COMMANDS = (add, list_, remove, templates, run)
