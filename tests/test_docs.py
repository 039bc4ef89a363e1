"""The examples in the README and the manual work."""

import re
import shlex
import subprocess
import sys

import click
import pytest
import yaml
from conftest import ROOT

import driftgate
from driftgate.cli.groups import driftgate as commands
from driftgate.project.config import load_project
from driftgate.workspace.manifest_files import read_manifest_file

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LABELS = ["billing", "shipping", "refund"]
PYTHON = {"provider": "python", "function": "app:answer"}
TEXT = {
    "backend": PYTHON,
    "evaluators": ["factuality"],
    "judge": {"provider": "openai", "model": "MODEL"},
    "dataset": "cases.csv",
}
ROUTING = {
    "decision": {"name": "routing", "type": "choice", "options": LABELS},
    "backend": {"provider": "mock", "default": {"billing": 0.95, "shipping": 0.05, "refund": 0}},
    "backends": {"larger": PYTHON},
    "dataset": "tickets.csv",
    "policy": {"routes": [{"action": "accept"}]},
}


def blocks(language):
    found = []
    for page in PAGES:
        for number, block in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)):
            found.append(pytest.param(block, id=f"{page.stem}-{number}"))
    return found


@pytest.fixture
def project(write):
    write("cases.csv", "input,expected,locale\nhello,hello,en\n")
    write("tickets.csv", "input,expected,locale\nI was charged twice,billing,en\n")
    write("prompt.txt", "{{ input }}")
    write("my_app.py", "answer = str")
    write("contracts/support.yaml", {"evaluators": ["equals"], "dataset": "../cases.csv"})
    write("routing.yaml", ROUTING)


@pytest.mark.parametrize("block", blocks("yaml"))
def test_settings_are_valid(block, project, write):
    given = yaml.safe_load(block)
    if isinstance(given, list):
        given = {"cases": given, "dataset": None}
    if "agent_name" in given:
        assert read_manifest_file(write("agent.yaml", block))["agent_name"]
    elif "contracts" in given or "agents" in given or "server" in given:
        assert load_project(write("driftgate.yaml", {"contracts": "routing.yaml"} | given)).contracts
    elif "jobs" in given or any(isinstance(part, dict) and "script" in part for part in given.values()):
        assert "driftgate" in block
    else:
        is_decision = re.search("^decision:|accuracy|policy:|option_order|per_label", block, re.M)
        if "price" in given:
            given = {"backend": {"provider": "openai", "model": "MODEL"} | given}
        assert driftgate.validate(write("c.yaml", (ROUTING if is_decision else TEXT) | given)).n_cases


@pytest.mark.parametrize("block", blocks("python"))
def test_code_runs(block, project, folder):
    preamble = "import driftgate, my_app\nfrom pathlib import Path\n"
    done = subprocess.run([sys.executable, "-c", preamble + block], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")


def parse(words):
    command, context = commands, None
    while isinstance(command, click.Group):
        context = click.Context(command, parent=context, **command.context_settings)
        _, command, words = command.resolve_command(context, words)
    values, extra, _ = command.make_parser(click.Context(command, parent=context)).parse_args(words)
    assert not extra
    return values


def test_command_lines_parse():
    lines = [line for block in blocks("sh") for line in block.values[0].replace("\\\n", " ").splitlines()]
    calls = [call for line in lines for call in re.findall(r"(?:^|&& |\$\()driftgate ([^&|>#)]+)", line)]
    assert len(calls) > 30
    for call in calls:
        parse(shlex.split(call))


def test_the_readme_shows_what_a_new_user_sees(cli, folder):
    assert cli("init").code == cli("run").code == 0
    cases = folder / "contracts/support.csv"
    cases.write_text(cases.read_text().replace("30 days", "60 days"))
    done = cli("run")
    shown = next(block.values[0] for block in blocks("text") if block.id == "README-0")
    assert done.code == 1
    assert [line for line in shown.splitlines() if line != "..." and line not in done.out] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
