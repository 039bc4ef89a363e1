import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from builders import echo_contract
from junitparser import JUnitXml

import driftgate
from driftgate.project.config import load_project
from driftgate.project.job import load_job
from driftgate.project.planning import planned_checks

FIXTURES = Path(__file__).parent / "fixtures"
APP = """
    import os, sys

    def answer(text):
        with open("calls.log", "a") as log:
            log.write(text + "\\n")
        if os.environ.get("EXIT"):
            sys.exit(0)
        return "wrong" if text == os.environ.get("BREAK") else text
"""


@pytest.fixture
def project(write, folder, monkeypatch):
    write("app.py", APP)
    write("driftgate.yaml", "contracts: [echo.json, lax.json]")
    backend = {"provider": "python", "function": "app:answer"}
    write("echo.json", echo_contract(backend))
    cases = [{"id": "::odd\nid", "input": "a", "expected": "a", "output": "b"}]
    write("lax.json", echo_contract(None, name="lax", cases=cases, requirements={"min_pass_rate": 0}))
    write("tests/test_own.py", "import os\ndef test_own(): os.chdir('/')")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return lambda: len((folder / "calls.log").read_text().splitlines()) if (folder / "calls.log").exists() else 0


def run_pytest(*arguments):
    """The exit code, what each test that did not pass ended as, and the output."""
    command = [sys.executable, "-m", "pytest", "-p", "driftgate", "-p", "xdist", "--assert=plain", "--junitxml=out.xml"]
    done = subprocess.run([*command, *arguments], capture_output=True, text=True, check=False)
    tests = [test for suite in JUnitXml.fromfile("out.xml") for test in suite]
    return done.returncode, {t.name: type(t.result[0]).__name__ for t in tests if t.result}, done.stdout


def test_it_gives_the_verdict_of_run_and_asks_once_under_xdist(project, monkeypatch):
    code, troubles, out = run_pytest("--driftgate", "-n", "2", "-v")
    assert (code, list(troubles.values()), project()) == (0, ["Skipped"], 3)
    assert all(name in out for name in ("echo.json::case[c2]", "lax.json::gate[min_pass_rate]", "test_own"))
    monkeypatch.setenv("BREAK", "text 1")
    code, troubles, out = run_pytest("--driftgate", "tests")
    failed = {name for name, kind in troubles.items() if kind == "Failure"}
    assert (code, failed) == (1, {"case[c1]", "gate[max_failing_cases]", "gate[max_broken_cases]", "verdict"})
    assert "actual: wrong" in out
    assert "\n::" not in out
    code, again, _ = run_pytest("--driftgate", "--lf")
    assert (code, set(again)) == (1, failed)


def test_collecting_asks_nothing_and_a_test_can_be_named(project):
    assert "case[c0]" in run_pytest("--driftgate", "--collect-only", "-q")[2]
    code, _, out = run_pytest("--driftgate", "lax.json::verdict")
    assert (code, "1 passed" in out, project()) == (0, True, 0)


def test_what_could_not_be_evaluated_fails(project, write, monkeypatch):
    write("lax.json", {"nme": "lax"})
    monkeypatch.setenv("EXIT", "1")
    code, troubles, out = run_pytest("--driftgate", "-m", "driftgate")
    assert (code, set(troubles.values()), "passed" in out.splitlines()[-1]) == (1, {"Failure"}, False)
    assert "did you mean 'name'" in out


def test_it_loads_nothing_unless_asked_for(project, write):
    write("tests/test_own.py", "import sys\ndef test(): assert not {'msgspec', 'driftgate.errors'} & set(sys.modules)")
    code, _, out = run_pytest()
    assert (code, "1 passed" in out) == (0, True)


@pytest.mark.parametrize("name", ["menu-allergens", "recycling-upgrade", "repair-trades", "orchard-frost"])
def test_the_planned_gates_are_those_of_the_run(name):
    shutil.copytree(FIXTURES / "decisions" / name, name)
    project = load_project(Path(name))
    for _ in range(2):
        planned = planned_checks(load_job(project.contracts[0], project=project), baseline=True, properties=True)
        (record,) = driftgate.run(name, mode="all").runs
        assert [(check.gate, check.level) for check in planned] == [(c.gate, c.level) for c in record.checks]
