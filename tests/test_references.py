"""Every command and option of DecGuard, Regtrace and DecimalAI's CLI parses here too.

A row is a command with what it requires, and then its options. `-a|--all=1,2` stands for each spelling with each value.
"""

import itertools

import click
import pytest

from driftgate.cli import driftgate

FORMAT = "-f|--format=text,json"
REPORT = f"{FORMAT} -o|--output=f --fail-on-warn"
HEALTH = "--healthcheck|--no-healthcheck"
FUZZ = (
    f"{REPORT} {HEALTH} -d|--dataset=f -b|--backend=b --max-concurrency=1,256 --seed=0,7 -p|--property=option_order "
    "--minimize|--no-minimize"
)
DECGUARD = {
    "validate c.yaml": "-d|--dataset=f",
    "test c.yaml": f"{FUZZ} --all",
    "fuzz c.yaml": FUZZ,
    "replay r.json": f"{FORMAT} --id=p/c/0 -c|--contract=f -b|--backend=b",
    "diff a.json b.json": f"{REPORT} -c|--contract=f -s|--segment-by=k",
    "report r.json": f"{REPORT} -c|--contract=f",
    "check c.yaml -d f": f"{REPORT} --dataset=f --baseline=f",
    "run c.yaml text": f"{FORMAT} {HEALTH} -b|--backend=b --input-json --id=i",
}

CONFIG = "-c|--config=."
REGTRACE = {
    "init": "-d|--dir=d --force",
    "run": f"{CONFIG} -s|--set=s -t|--trigger=cli,ci,watch -f|--format=terminal,json,markdown -o|--output=f "
    "--ci|--no-ci --verbose --quiet --dry-run --bail --generate",
    "scaffold": f"{CONFIG} --from-run=r --from-file=f -w|--write -n|--name=n",
    "list": f"{CONFIG} --limit=5 --suite=s --status=passed,failed --format=terminal,json",
    "history": f"{CONFIG} -r|--run-id=r -d|--diff=r",
    "history --diff a b": "",
    "watch": CONFIG,
    "baseline pin r": CONFIG,
    "baseline unpin": CONFIG,
    "baseline show": CONFIG,
    "db rebuild": CONFIG,
    "upgrade": "-y|--yes --prerelease --no-verify --dry-run",
    "uninstall": "-y|--yes",
}

PAIR = "--old-manifest-id a --new-manifest-id b"
VERSION = "-v|--version=latest,v3,3"
DECIMALAI = {
    "traces list": "--limit=1,100 --status=success,error,degraded",
    "traces show t": "",
    "traces stats": "--agent-name=a",
    "traces import t.jsonl": "--format=auto,json,jsonl --agent-name=a",
    "eval push t --score a=1": "--score=b=0.5 --source=s",
    "evaluators add": "--agent=a --template=t --name=n --type=llm_judge,deterministic --rubric=r --threshold=0,1.0 "
    "--category=quality,safety,rag,agentic,custom --display-name=n --description=d",
    "evaluators list": "--agent=a",
    "evaluators remove e": "",
    "evaluators templates": "",
    "manifests list": "--agent-name=a --limit=5",
    "regression-check --agent-name a": "--candidate-manifest-id=m --fail-on=high,medium,none "
    "--format=terminal,json,github --trace-window-days=7 --dry-run",
    "compat-check --agent-name a": "--format=table,json,github --recompute",
    f"repair preview {PAIR}": "--sample-size=1,50 --format=table,json",
    f"repair apply {PAIR}": "--rule-index=0,2 --format=table,json",
    "replay run b --agent-fn m:f": "--dry-run --no-skip-failed",
    "datasets list": "--limit=5 --agent-name=a",
    "datasets show d": "",
    "datasets pull d -o f": f"{VERSION} --output=f --format=jsonl,parquet",
    "datasets export d": f"{VERSION} -o|--output=f --format=jsonl,parquet",
    "datasets build d": "--verdict=keep",
    "datasets push-to-hub d org/name": f"{VERSION} --token=t --public|--private --split=train",
}
ROWS = [
    *DECGUARD.items(),
    *REGTRACE.items(),
    *((command, f"{options} --api-key=k --base-url=http://127.0.0.1") for command, options in DECIMALAI.items()),
]


def spellings(option):
    names, _, values = option.partition("=")
    if not values:
        return [[name] for name in names.split("|")]
    return [list(pair) for pair in itertools.product(names.split("|"), values.split(","))]


def parse(words):
    """The context of the command that would run."""
    # A command keeps the help option of its first context, which other tests then see.
    context = click.Context(driftgate, **driftgate.context_settings)
    while isinstance(context.command, click.Group):
        name, command, words = context.command.resolve_command(context, words)
        context = command.make_context(name, words, context)
        words = [*context._protected_args, *context.args]
    return context


@pytest.mark.parametrize(("command", "options"), ROWS, ids=[command for command, _ in ROWS])
def test_it_parses(command, options, write):
    write("t.jsonl", "")
    for option in [[], *(words for each in options.split() for words in spellings(each))]:
        context = parse([*command.split(), *option])
        # `watch` would take any unknown option, to pass it on.
        declared = {name for each in context.command.params for name in (*each.opts, *each.secondary_opts)}
        assert declared.issuperset(option[:1])


@pytest.mark.parametrize("words", ["test c.yaml --no-such", "traces list --status none", "baseline none"])
def test_what_is_unknown_does_not_parse(words):
    with pytest.raises(click.UsageError):
        parse(words.split())


@pytest.mark.parametrize("option", ["-V", "--version", "-h", "--help"])
def test_the_global_options(option, capsys):
    assert driftgate.main([option], "driftgate", standalone_mode=False) == 0
    assert "driftgate" in capsys.readouterr().out
