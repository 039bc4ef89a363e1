import json
import subprocess

import pytest
from builders import DECISION, chat_reply, echo_contract

import driftgate
from driftgate.project.starter import initialise

PASSING = {"evaluators": ["equals"], "cases": [{"input": "q", "expected": "a", "output": "a", "tags": ["smoke"]}]}
FAILING = {"evaluators": ["equals"], "cases": [{"input": "q", "expected": "a", "output": "b"}]}


def test_init_then_run_passes_and_an_edited_answer_fails_with_the_reason(cli, folder):
    assert cli("init").code == 0
    assert cli("validate").code == 0
    passed = cli("run")
    assert (passed.code, passed.out.splitlines()[0]) == (0, "PASS  support: 3 of 3 cases passed")
    cases = folder / "contracts/support.csv"
    cases.write_text(cases.read_text().replace("30 days", "60 days"))
    failed = cli("run", cwd=folder / "contracts")
    assert failed.code == 1
    assert failed.out.startswith("FAIL  support: 2 of 3 cases passed, 1 failed")
    for line in (
        "input     How long do I have to get a refund?",
        "expected  60 days",
        "actual    You can ask for a refund within 30 days.",
        'why       contains: the output lacks "60 days"',
    ):
        assert line in failed.out
    assert failed.out.splitlines()[-1].startswith("FAIL:")


def test_init_keeps_what_is_there(cli, write, folder):
    write(".gitignore", b"node_modules")
    assert cli("init").code == 0
    assert (folder / ".gitignore").read_text() == "node_modules\n.env\n"
    edited = write("contracts/support.csv", "mine")
    assert (cli("init").code, edited.read_text()) == (2, "mine")
    assert cli("init", "--force").code == 0
    assert (folder / ".gitignore").read_text() == "node_modules\n.env\n"
    assert (folder / ".driftgate/.gitignore").read_text() == "*\n"


def test_init_wires_a_function_a_url_and_a_model(cli, write, serve):
    write("one/app/bot.py", "def answer(question):\n    return 'Hello'")
    service = serve(lambda seen: chat_reply("Hello") if "chat" in seen.path else {"output": "Hello"})
    wirings = {
        "one": ["--python", "app.bot:answer"],
        "two": ["--url", service.url],
        "three": ["--url", service.url, "--model", "m"],
    }
    for name, wiring in wirings.items():
        assert cli("init", "-d", name, *wiring).code == 0
        assert [case["output"] for case in cli("run", "-f", "json", cwd=name).json["runs"][0]["results"]] == [
            "Hello"
        ] * 3
    assert "module:function" in cli("init", "--python", "app.py").err


def test_an_error_outranks_a_failure_and_the_other_contracts_still_run(cli, write):
    write("driftgate.yaml", "contracts: ['*.json']")
    write("good.json", PASSING)
    write("bad.json", FAILING)
    assert cli("run").code == 1
    assert cli("run", "good").code == cli("run", "good.json").code == 0
    assert "did you mean 'good'" in cli("run", "god").err
    write("broken.json", {"evaluatorz": []})
    done = cli("run", "--format", "json")
    assert (done.code, done.json["status"], done.json["exit_code"]) == (2, "error", 2)
    assert [run["status"] for run in done.json["runs"]] == ["fail", "pass"]
    assert "did you mean 'evaluators'" in done.err


def test_selecting_nothing_is_not_a_pass(cli, write):
    assert "driftgate init" in cli("run").err
    write("driftgate.yaml", "contracts: ['*.json']")
    assert "no file matches" in cli("run").err
    write("good.json", PASSING)
    write("bad.json", FAILING)
    assert cli("run", "--tag", "smoke").code == 0
    for command in (["run"], ["test", "good.json"]):
        done = cli(*command, "--tag", "smok")
        assert done.code == 2
        assert "nothing was measured" in done.err


def test_a_decision_without_requirements_must_get_every_case_right_in_a_project(cli, write):
    backend = {"provider": "mock", "default": {"a": 0.9, "b": 0.1}}
    write("decguard.yaml", {"decision": DECISION, "backend": backend, "cases": [{"input": "x", "expected": "b"}]})
    assert "No requirement looks at the answers" in cli("test", "decguard.yaml").out
    assert cli("run").code == 1


def test_contracts_in_two_folders_each_get_their_own_module(cli, write):
    write("driftgate.yaml", "contracts: ['*/c.json']")
    for name, body in (("first", "text"), ("second", "'wrong'")):
        write(f"{name}/app.py", "from helper import answer")
        write(f"{name}/helper.py", f"def answer(text):\n    return {body}")
        write(f"{name}/c.json", echo_contract({"provider": "python", "function": "app:answer"}, name=name))
    assert [run["status"] for run in cli("run", "-f", "json").json["runs"]] == ["pass", "fail"]


@pytest.mark.parametrize("arguments", [["test", "absent.yaml"], ["test"], ["test", "c.json", "--repeats", "0"]])
def test_json_output_is_one_document_even_for_an_error(cli, arguments):
    done = cli(*arguments, "--format", "json")
    assert (done.code, done.json["status"]) == (2, "error")
    assert done.err.startswith("error: ")


def test_output_never_replaces_an_input_and_is_tried_before_any_call(cli, write, serve):
    service = serve(lambda seen: {"output": "x"})
    cases = write("cases.jsonl", [{"input": "x", "expected": "x"}])
    write(
        "c.json",
        {"backend": {"provider": "http", "url": service.url}, "evaluators": ["equals"], "dataset": "cases.jsonl"},
    )
    for command in ("test", "run"):
        for target in ("cases.jsonl", "c.json", "cases.jsonl/report.json", "."):
            assert cli(command, "c.json", "-o", target).code == 2
    assert json.loads(cases.read_text()) == {"input": "x", "expected": "x"}
    assert not service.seen


def test_a_closed_pipe_keeps_the_verdict(cli, write):
    write("c.json", FAILING | {"cases": FAILING["cases"] * 2000})
    with cli.start("test", "c.json", "-f", "json") as process:
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (1, b"")


def test_the_record_names_the_commit(cli, write):
    write("c.json", PASSING)
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for command in (["init", "-b", "trunk"], ["commit", "--allow-empty", "-m", "first"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    provenance = cli("test", "c.json", "-f", "json").json["provenance"]
    assert (provenance["branch"], len(provenance["commit"])) == ("trunk", 40)


def test_help_loads_nothing_heavy(cli):
    imports = cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).err
    assert "click" in imports
    assert not any(name in imports for name in ("msgspec", "aiohttp", "yaml", "asyncio", "rich", "numpy"))


@pytest.mark.parametrize("name", ["regtrace.config.yaml", "decguard.yaml", "driftgate.yml"])
def test_init_does_not_put_its_sample_in_the_place_of_a_project(write, folder, name):
    write(name, "mine")
    with pytest.raises(driftgate.DriftgateError, match=f"already runs .*{name}"):
        initialise(folder, python=None, url=None, model=None, force=False)
    assert not (folder / "driftgate.yaml").exists()


def test_a_cases_file_among_the_contracts_is_no_contract(write):
    write("driftgate.yaml", "contracts: [contracts/*.yaml]")
    write("contracts/cases.yaml", "- {input: a, output: a, expected: a}")
    write("contracts/chat.yaml", "{dataset: cases.yaml, evaluators: [equals]}")
    outcome = driftgate.run()
    assert (outcome.exit_code, [run.contract.name for run in outcome.runs]) == (0, ["chat"])


def test_run_keeps_the_pinned_baseline_and_says_when_git_is_of_no_use(cli, write, folder):
    write("driftgate.yaml", "contracts: [a.yaml]")
    write("a.yaml", "{cases: [{input: a, output: a, expected: a}], evaluators: [equals]}")
    assert "`git status`" in driftgate.run(baseline_ref="main").errors[0].error
    pinned = write("a.baseline.json", "mine")
    assert ("refusing" in cli("run", "-o", pinned).err, pinned.read_text()) == (True, "mine")


def test_a_second_contract_is_not_taken_for_an_input(cli, write):
    backend, policy = {"provider": "mock"}, {"routes": [{"action": "accept"}]}
    done = cli(
        "run", write("a.yaml", {"decision": DECISION, "backend": backend, "policy": policy}), write("b.yaml", FAILING)
    )
    assert (done.code, "b.yaml is a file" in done.err) == (2, True)


def test_no_report_replaces_a_file_that_the_contract_names(cli, write):
    write("a.yaml", {"cases": [{"input": "q", "output": "{}"}], "evaluators": [{"json_schema": "schema.json"}]})
    schema = write("schema.json", '{"type": "object"}')
    assert (cli("test", "a.yaml", "-o", schema).code, schema.read_text()) == (2, '{"type": "object"}')


def test_one_contract_of_a_project_s_report_is_gated_again(write):
    write("driftgate.yaml", "contracts: [a.yaml, b.yaml]")
    write("a.yaml", PASSING)
    write("b.yaml", FAILING)
    driftgate.save_report(driftgate.run(), "run.json")
    assert not driftgate.load_report("run.json", contract="b.yaml").passed
    write("b.yaml", FAILING | {"requirements": {"max_failed_cases": 1}})
    assert driftgate.load_report("run.json", contract="b.yaml").passed
