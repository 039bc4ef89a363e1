import json

import pytest
import yaml
from builders import chat_reply
from regtrace import LYON, PARIS, case, golden_set, provider, write_project

import driftgate

DEEP = {"factuality": {"claim_extraction_depth": "deep"}}


def ruling(score, confidence=0.9):
    return chat_reply(json.dumps({"score": score, "confidence": confidence, "explanation": "because"}))


def test_every_failed_case_counts_and_fails_the_run_with_its_reason(cli, write):
    write_project(write, {"qa": [case(1), case(2), case(3), case(4, LYON)]})
    done = cli("run")
    assert done.code == 1
    assert all(words in done.out for words in (f"expected  {PARIS}", f"actual    {LYON}", "why       factuality"))
    write_project(write, {"qa": [case(1), case(2), case(3), case(4, LYON)]}, quality_gates={"max_failed_test_cases": 1})
    assert cli("run", "--ci").code == cli("test", "golden-sets/qa.yaml").code == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "cannot read the file"),
        ("name: a: b", "qa.yaml:1: not valid YAML"),
        (golden_set("qa", [case(1, metrics=["factualty"])]), "test_cases[0].metrics[0]"),
        (golden_set("qa", [case(1, weight="heavy")]), "test_cases[0].weight"),
        (golden_set("qa", [case(1, threshold={"factuality": 1})]), "did you mean 'thresholds'"),
        (golden_set("qa", [case(1)], interaction_type="rag"), "context: missing"),
        (golden_set("qa", [case(1, None)]), "--generate"),
    ],
    ids=range(7),
)
@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_a_set_that_cannot_be_used_is_exit_2(cli, write, folder, text, cause, flags):
    write_project(write, {"qa": []})
    write("golden-sets/qa.yaml", text) if text else (folder / "golden-sets/qa.yaml").unlink()
    done = cli("run", *flags)
    is_valid = flags and cause == "--generate"
    assert (done.code, cause in (done.out if is_valid else done.err)) == (0 if is_valid else 2, True)


@pytest.mark.parametrize(
    "config",
    [
        {"quality_gates": {"suite_score_minimun": 1}},
        {"quality_gates": {"metric_score_minimums": {"factualty": 1}}},
        {"quality_gate": {"suite_score_minimum": 1}},
        {"nfr_gates": {"max_cost": 1}},
    ],
)
def test_a_misspelt_gate_is_refused(write, config):
    write_project(write, {"qa": [case(1)]}, **config)
    with pytest.raises(driftgate.InvalidInput, match="did you mean"):
        driftgate.run()


def test_other_unknown_keys_are_noted(write):
    write_project(write, {"qa": [case(1, owner="x")]}, output={"colour": "never"})
    (record,) = driftgate.run().runs
    assert (record.passed, len([notice for notice in record.notices if "unknown key" in notice])) == (True, 2)


def test_set_bail_and_one_report_for_all_sets(cli, write, folder):
    write_project(write, {"bad": [case(1, LYON)], "good": [case(1)]})
    assert [cli("run", "-s", name).code for name in ("golden-sets/good.yaml", "good-alias", "bad", "other")] == [
        0,
        0,
        1,
        2,
    ]
    assert len(cli("run", "--bail", "-f", "json").json["runs"]) == 1
    report = cli("run", "-f", "json", "-o", "o.json", "-t", "watch", cwd=folder / "golden-sets").json
    assert [(run["suite"]["name"], run["summary"]["status"]) for run in report["runs"]] == [
        ("bad", "failed"),
        ("good", "passed"),
    ]
    assert (report["runs"][0]["suite"]["trigger"], report["overall_score"]) == ("watch", 0.5)
    assert json.loads((folder / "golden-sets/o.json").read_text()) == report
    assert cli("report", "golden-sets/o.json").code == 1


def test_one_sets_report_has_regtraces_keys_at_the_top(cli, write, folder):
    output = {"default_format": "json", "report_path": "out.json"}
    write_project(
        write,
        {"qa": [case(1), case(2, LYON, weight=3)]},
        output=output,
        nfr_gates={"min_coverage": 0.5, "max_cost_usd": 0, "max_latency_ms": 60_000},
    )
    report = cli("run", "--quiet", env={"CI": "true"}).json
    assert (report["summary"]["suite_score"], report["summary"]["severity_counts"]) == (
        0.25,
        {"pass": 1, "warn": 0, "fail": 1},
    )
    gates = report["quality_gates"]["gates"]
    assert (gates["maxFailedCases"], gates["nfr"]["passed"]) == ({"passed": False, "actual": 1, "maximum": 0}, True)
    assert (report["test_cases"][1]["metrics"]["factuality"]["passed"], report["suite"]["trigger"]) == (False, "ci")
    assert (folder / "out.json").exists()


def test_markdown_keeps_text_as_text(cli, write):
    write_project(write, {"qa": [case(1, "</code><img src=x> | @team [a](b) `x`\n# Lyon")]})
    text = cli("run", "-f", "markdown").out
    assert text.startswith("## ❌ FAIL <code>qa</code>")
    assert not any(markup in text for markup in ("<img", "@team", "[a]", "`", "\n# "))


@pytest.mark.parametrize(("threshold", "passed"), [(0.99, False), (0.8, True)])
def test_a_cases_threshold_is_live(write, serve, threshold, passed):
    judge = {"primary": provider(serve(lambda seen: ruling(0.81)))}
    write_project(write, {"qa": [case(1, thresholds={"factuality": threshold})]}, metrics=DEEP, judge=judge)
    assert driftgate.run().passed == passed


def test_an_unjudged_case_is_not_a_pass(write, serve):
    write_project(write, {"qa": [case(1)]}, metrics=DEEP)
    assert "ANTHROPIC_API_KEY is not set" in driftgate.run().errors[0].error
    service = serve(lambda seen: (401, {}))
    write_project(write, {"qa": [case(1)]}, metrics=DEEP, judge={"primary": provider(service)})
    assert (driftgate.run().exit_code, len(service.seen)) == (2, 1)
    service.respond = lambda seen: ruling(1, confidence=0.2)
    assert [check.gate for check in driftgate.run().runs[0].checks if check.status == "fail"] == [
        "max_low_confidence_rate"
    ]


def test_tone_does_without_a_judge_and_calls_none_when_it_is_off(write, serve):
    cases = {"qa": [case(1, metrics=["factuality", "tone"])]}
    write_project(write, cases)
    assert "Rules judged in its place" in driftgate.run().runs[0].notices[0]
    service = serve(lambda seen: ruling(1))
    off = dict.fromkeys(["formality", "sentiment", "assertiveness", "persona_consistency", "verbosity"], False)
    for metrics in ({"tone": {"sub_dimensions": off}}, {"enabled": ["factuality"]}):
        write_project(
            write, cases, metrics=metrics, judge={"primary": provider(service)}, nfr_gates={"max_cost_usd": 0}
        )
        assert (driftgate.run().passed, service.seen) == (True, [])


def test_a_rag_answer_is_held_to_its_documents(write):
    documents = {"documents": [{"source": "s", "content": "The limit is 500."}]}
    cases = [case(n, actual, context=documents) for n, actual in enumerate(["The limit is 500.", "Bananas."])]
    write_project(write, {"qa": cases}, metrics={"factuality": {"mode": "lenient", "rag_faithfulness_only": True}})
    assert [found.verdict for found in driftgate.run().runs[0].results] == ["passed", "failed"]


def test_generate_fills_only_the_gaps_and_retries(cli, write, serve, folder):
    faults = [(500, {})]
    service = serve(lambda seen: faults.pop() if faults else chat_reply(PARIS))
    documents = {"documents": [{"source": "s", "content": "Paris is the capital."}]}
    write_project(write, {"qa": [case(1), case(2, None, context=documents)]}, generator=provider(service))
    before = (folder / "golden-sets/qa.yaml").read_bytes()
    assert [found["verdict"] for found in cli("run", "-f", "json").json["runs"][0]["results"]] == ["passed", "errored"]
    assert (cli("run", "--generate").code, len(service.seen)) == (0, 2)
    context, question = service.seen[1].body["messages"]
    assert ("Paris is the capital." in context["content"], question) == (
        True,
        {"role": "user", "content": case(2)["input"]},
    )
    assert (folder / "golden-sets/qa.yaml").read_bytes() == before


def test_scaffold_makes_a_golden_set_and_replaces_nothing(cli, write, folder):
    write_project(write, {"qa": [case(1, "no")]})
    write("outputs.jsonl", [{"input": "a", "output": "1e3", "description": "d"}, {"input": "b", "output": {"n": 1}}])
    made = yaml.safe_load(cli("scaffold", "--from-file", "outputs.jsonl").out)["test_cases"]
    assert [(c["id"], c["expected_output"], c["actual_output"], c["metrics"][-1]) for c in made] == [
        ("scaffold-001", "1e3", None, "tone"),
        ("scaffold-002", '{"n": 1}', None, "format"),
    ]
    run_id = cli("run", "-f", "json").json["suite"]["run_id"]
    assert [cli("scaffold", "--from-run", run_id, "-w", "-n", name).code for name in ("qa", "../x", "new")] == [2, 2, 0]
    assert "1 case" in cli("validate", "golden-sets/new.yaml").out


def test_scaffold_makes_a_contract_in_a_driftgate_project(cli, write):
    cli("init")
    write("outputs.csv", "input,output\nHow much?,It costs $5.\n")
    assert cli("scaffold", "--from-file", "outputs.csv", "-w", "-n", "prices").code == 0
    assert driftgate.test("contracts/prices.yaml", backend=lambda text: "It costs 5 dollars.").passed


def test_a_dry_run_says_which_keys_are_not_set(cli, write):
    write_project(write, {"qa": [case(1)]})
    done = cli("run", "--dry-run")
    assert (done.code, "ANTHROPIC_API_KEY is not set" in " ".join(done.out.split())) == (0, True)
    write("driftgate.yaml", "contracts: c.json")
    write(".env", "JUDGE_KEY=abc")
    backend = {"provider": "http", "url": "http://127.0.0.1:1", "bearer_token_env": "APP_TOKEN"}
    judge = {"provider": "openai", "model": "m", "url": "http://127.0.0.1:1", "api_key_env": "JUDGE_KEY"}
    write("c.json", {"backend": backend, "judge": judge, "evaluators": [{"judge": "Good"}], "cases": [{"input": "q"}]})
    (notice,) = cli("run", "--dry-run", "-f", "json").json["contracts"][0]["notices"]
    assert notice.startswith("The backend cannot be used: the environment variable APP_TOKEN is not set")


@pytest.mark.parametrize(
    ("cases", "config", "cause"),
    [
        ([case(1, LYON, expected_output=None, metrics=["format", "tone"])], {}, "expected_output: missing"),
        ([case(1, evaluators=[{"contains": "Lyon"}])], {}, "would not run"),
        ([case(1)], {"metrics": {"enabled": ["tone"]}}, "metrics.enabled has none"),
        ([case(1)], {"metrics": {"quality_gates": {"suite_score_minimum": 1}}}, "metrics.quality_gates"),
        ([case(1)], {"suite_score_minimum": 1}, "suite_score_minimum"),
        ([case(1)], {"metrics": {"default_treshold": 1}}, "did you mean 'default_threshold'"),
    ],
)
def test_a_check_that_would_be_lost_is_refused(write, cases, config, cause):
    write_project(write, {"qa": cases}, **config)
    with pytest.raises(driftgate.InvalidInput, match=cause):
        driftgate.test("golden-sets/qa.yaml")


def test_generating_with_no_model_says_what_to_add(cli, write):
    write_project(write, {"qa": [case(1, None)]}, judge=None)
    done = cli("run", "--generate")
    assert (done.code, "give regtrace.config.yaml a `generator`" in done.err) == (2, True)


def test_a_contract_runs_beside_the_golden_sets(write):
    write_project(write, {"qa": [case(1)]})
    write("own.yaml", "{cases: [{input: a, output: a, expected: b}], evaluators: [equals]}")
    assert [run.status for run in driftgate.run(contract="own.yaml").runs] == ["fail"]
