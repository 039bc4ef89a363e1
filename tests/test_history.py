import contextlib
import json
import signal
import sqlite3
from pathlib import Path

import pytest
import yaml
from builders import chat_reply, echo_contract
from regtrace import LYON, PARIS, case, provider, write_project

import driftgate
from driftgate.project import watching
from driftgate.project.config import load_project

TOLERANT = {"quality_gates": {"max_failed_test_cases": 99, "suite_score_minimum": 0}}


def statuses():
    outcome = driftgate.run()
    return [(record.passed, record.regression.status) for record in outcome.runs] or outcome.errors[0].error


def test_a_slide_of_two_cases_a_run_is_never_clean(write):
    for step in range(6):
        write_project(write, {"qa": [case(n, LYON if n < 2 * step else PARIS) for n in range(20)]}, **TOLERANT)
        assert statuses() == [(False, "critical") if step else (True, "new")]


def test_baselines_and_pins_are_per_set(write, cli, folder):
    write_project(write, {"a": [case(1)], "b": [case(1), case(2, LYON)]}, **TOLERANT)
    assert statuses() == [(True, "new")] * 2
    assert cli("baseline", "pin", driftgate.run().runs[0].run_id).code == 0
    assert [record.regression.baseline_source for record in driftgate.run().runs] == ["pinned", "last_passing"]
    (folder / ".driftgate").rename(folder / "gone")
    assert statuses() == [(True, "clean"), (True, "new")]


def test_the_regression_metric_of_an_unchanged_case_is_clean(write):
    write_project(write, {"qa": [case(1, metrics=["factuality", "regression"])]})
    assert [statuses(), statuses()] == [[(True, "new")], [(True, "clean")]]


def test_scores_are_compared_over_the_cases_that_both_runs_have(write, serve):
    def rule(seen):
        score = float(json.loads(seen.body["messages"][1]["content"])["output"])
        return chat_reply(json.dumps({"score": score}))

    service = serve(rule)

    def run(*scores, **regression):
        metrics = {"factuality": {"claim_extraction_depth": "deep"}, "default_threshold": 0.1}
        metrics["regression"] = {"metric_tolerances": {"factuality": 0}} | regression
        write_project(
            write,
            {"qa": [case(n, str(s)) for n, s in enumerate(scores)]},
            metrics=metrics,
            judge={"primary": provider(service)},
            **TOLERANT,
        )
        return statuses()[0]

    assert [run(1, 0.5), run(1, 0.5), run(0.6, 0.5), run(0.95, 0.5)] == [
        (True, "new"),
        (True, "clean"),
        (False, "critical"),
        (True, "warning"),
    ]
    assert [run(1, 0.5, 0.2, exclude_new_test_cases=False), run(1, 0.5, 0.2)] == [(False, "critical"), (True, "clean")]


def test_a_missing_pin_is_an_error_and_regression_can_be_switched_off(write):
    pinned = {"regression": {"baseline_strategy": "pinned", "pinned_run_id": "nope"}}
    write_project(write, {"qa": [case(1)]}, metrics=pinned)
    assert "'nope' is missing" in statuses()
    write_project(write, {"qa": [case(1)]})
    statuses()
    write_project(write, {"qa": [case(1, LYON)]}, quality_gates=TOLERANT["quality_gates"] | {"regression_gate": False})
    assert statuses() == [(True, "critical")]
    write_project(write, {"qa": [case(1, LYON)]}, metrics={"regression": {"enabled": False}}, **TOLERANT)
    assert statuses() == [(True, "new")]


@pytest.mark.parametrize(
    "metrics",
    [
        "",
        "metrics: {}\n",
        "metrics:\n  regression:\n    # why\n    baseline_strategy: last_passing  # so\n    tolerance: 0.1\n",
        "metrics:\n  regression:\n",
    ],
)
def test_pinning_edits_only_its_own_keys(write, cli, folder, metrics):
    write_project(write, {"qa": [case(1)]})
    config = folder / "regtrace.config.yaml"
    config.write_text(f"# Mine\n{config.read_text()}{metrics}# End\n")
    comments = [line[line.index("#") :] for line in config.read_text().splitlines() if "#" in line]
    run_id = driftgate.run().runs[0].run_id
    for command, wanted in (("pin", ("pinned", run_id)), ("unpin", ("last_passing", None))):
        assert cli("baseline", command).code == 0
        regression = yaml.safe_load(config.read_text())["metrics"]["regression"]
        assert (regression["baseline_strategy"], regression.get("pinned_run_id")) == wanted
        assert all(comment in config.read_text() for comment in comments)


def legacy_run(run_id, timestamp, passed):
    metric = {"score": None if not passed else 1, "passed": passed, "explanation": "overlap", "token_cost": 0.02}
    result = {"test_case_id": "q1", "input": case(1)["input"], "actual_output": PARIS, "overall_passed": passed}
    about = {
        "run_id": run_id,
        "timestamp": timestamp,
        "status": "passed" if passed else "failed",
        "regtrace_version": "0.10.1",
    }
    return about | {
        "golden_set_name": "qa",
        "suite_score": 1,
        "test_case_results": [result | {"metric_results": {"factuality": metric}}],
    }


def test_regtraces_own_history_is_read_and_never_changed(write, cli, folder):
    write_project(write, {"qa": [case(1, LYON)]}, storage={"db": {"enabled": True}}, **TOLERANT)
    write(
        ".regtrace/runs/run_20260101_aaaaaa.json", legacy_run("run_20260101_aaaaaa", "2026-01-01T10:00:00.000Z", True)
    )
    write(
        ".regtrace/runs/run_20260102_bbbbbb.json", legacy_run("run_20260102_bbbbbb", "2026-01-02T10:00:00.000Z", False)
    )
    write(".regtrace/runs/broken.json", "{")
    before = {path: path.read_bytes() for path in (folder / ".regtrace/runs").iterdir()}
    listed = cli("list", "--status", "passed", "-f", "json")
    assert ([entry["run_id"] for entry in listed.json], "broken.json" in listed.err) == (["run_20260101_aaaaaa"], True)
    assert "factuality: overlap" in cli("history").out
    assert "1 newly wrong" in cli("history", "--diff", "run_20260102").out
    assert PARIS in cli("scaffold", "--from-run", "run_20260101").out
    assert cli("baseline", "pin", "run_20260101").code == 0
    assert statuses() == [(False, "critical")]
    assert (cli("run").code, cli("db", "rebuild").out) == (1, "indexed 4 runs\n")
    with contextlib.closing(sqlite3.connect(folder / ".regtrace/regtrace.db")) as database:
        assert database.execute("SELECT status, count(*) FROM runs GROUP BY 1").fetchall() == [
            ("failed", 3),
            ("passed", 1),
        ]
    assert before == {path: path.read_bytes() for path in (folder / ".regtrace/runs").iterdir()}


def record(write, output):
    write("c.json", echo_contract(None, cases=[{"id": "x", "input": "q", "expected": "a", "output": output}]))
    return driftgate.run().runs[0].run_id


def test_history_follows_a_case_and_survives_a_broken_index(write, cli, folder):
    write("driftgate.yaml", "contracts: [c.json]")
    assert (cli("list").code, cli("history").code) == (0, 2)
    ids = [record(write, output) for output in "aba"]
    store = write(".driftgate/store.db", "precious")
    write(".driftgate/index.db", "not a database")
    assert [entry["run_id"] for entry in cli("list", "-f", "json").json] == ids[::-1]
    assert [run["verdict"] for run in cli("history", "--case", "x", "-f", "json").json] == [
        "passed",
        "failed",
        "passed",
    ]
    assert "1 newly right" in cli("history", "-d", ids[2]).out
    assert "1 newly wrong" in cli("history", "--diff", ids[0], ids[1]).out
    assert (cli("history", "-r", ids[1]).code, cli("history", "-d", ids[0]).code) == (0, 2)
    assert (cli("db", "rebuild").out, store.read_text()) == ("indexed 3 runs\n", "precious")


def test_the_history_limit_never_removes_a_baseline(write, cli):
    write("driftgate.yaml", "{contracts: [c.json], history_limit: 2}")
    pinned = record(write, "a")
    cli("baseline", "pin")
    ids = [record(write, output) for output in "aabbb"]
    assert [entry["run_id"] for entry in cli("list", "-f", "json").json] == [ids[4], ids[3], ids[1], pinned]


def test_watch_follows_cases_code_and_config_through_renames(cli, write, folder):
    write("driftgate.yaml", "contracts: [c.json]")
    write("app.py", "def answer(text):\n    return 'a'")
    write("cases.csv", "input,expected\nq,a\n")
    write(
        "c.json",
        {"backend": {"provider": "python", "function": "app:answer"}, "evaluators": ["equals"], "dataset": "cases.csv"},
    )
    process = cli.start("watch", "--no-baseline")

    def verdict():
        return next(line[:4] for line in iter(process.stdout.readline, b"") if line.startswith((b"PASS:", b"FAIL:")))

    try:
        assert verdict() == b"PASS"
        for name, text, wanted in (
            ("cases.csv", "input,expected\nq,b\n", b"FAIL"),
            ("app.py", "def answer(text):\n    return 'b'", b"PASS"),
            ("cases.csv", "input,expected\nq,c\n", b"FAIL"),
            ("driftgate.yaml", "contracts: ['c.js*']", b"FAIL"),
        ):
            write("draft.tmp", text).replace(folder / name)
            assert verdict() == wanted
    finally:
        process.send_signal(signal.SIGTERM)
    assert cli.finish(process).code == 0


def test_watch_follows_nested_prompts_and_declared_files_but_not_its_own_report(write):
    write("driftgate.yaml", "contracts: [c.json]")
    write("c.json", echo_contract({"provider": "python", "function": "builtins:str", "depends_on": ["data"]}))
    wanted = {write(name, "one").resolve() for name in ("data/faq.csv", "prompts/support/system.md")}
    with contextlib.closing(watching.changes(load_project(), Path())) as changes:
        seen = set(next(changes))
        write("prompt-report.md", "## ✅ PASS <code>echo</code>")
        for path in wanted:
            path.write_text("two")
        while not seen >= wanted:
            seen.update(next(changes))
    assert seen == wanted
