import itertools

import numpy as np
import pytest
from builders import DECISION, echo_contract
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

import driftgate

LABELS = ["a", "b", "c"]


def crash_on_first(text):
    if text == "text 0":
        raise RuntimeError("boom")
    return text


def statuses(record):
    return {check.gate: check.status for check in record.checks}


def test_a_crash_is_an_error_and_negated_checks_never_see_it():
    record = driftgate.test(echo_contract(None, evaluators=[{"not_contains": "x-ray"}]), backend=crash_on_first)
    first = record.results[0]
    assert (first.verdict, first.evaluations, str(first.error)) == ("errored", [], "exception: RuntimeError: boom")
    assert not record
    assert record.metrics.pass_rate == pytest.approx(2 / 3)


def test_an_error_budget_excuses_errors_and_shows_them():
    record = driftgate.test(echo_contract(None, 2, requirements={"max_error_rate": 0.5}), backend=crash_on_first)
    assert (record.passed, record.metrics.score, record.metrics.pass_rate) == (True, 1, 0.5)
    assert "1 scored of 2" in driftgate.summary(record)


def test_an_error_budget_does_not_excuse_a_failure_beside_an_error():
    cases = [
        {"input": "q", "output": "no", "evaluators": [{"equals": "yes"}, {"contains": {"value": "x", "in": "context"}}]}
    ]
    cases.append({"input": "q", "output": "yes", "evaluators": [{"equals": "yes"}]})
    assert (
        statuses(driftgate.test({"cases": cases, "requirements": {"max_error_rate": 1}}))["max_failed_cases"] == "fail"
    )


@pytest.mark.parametrize("requirements", [{}, {"max_latency_p95_ms": 10_000}, {"max_error_rate": 1}])
def test_every_case_must_pass_unless_a_requirement_says_otherwise(requirements):
    contract = echo_contract(None, requirements=requirements, warnings={"min_pass_rate": 0.1})
    assert driftgate.test(contract, backend=lambda text: "text 1").exit_code == 1


def test_a_critical_case_cannot_be_averaged_away():
    contract = echo_contract(None, requirements={"min_pass_rate": 0.3})
    assert driftgate.test(contract, backend=lambda text: "text 1").passed
    contract["cases"][0]["critical"] = True
    assert statuses(driftgate.test(contract, backend=lambda text: "text 1"))["max_critical_failures"] == "fail"


def test_the_score_is_weighted():
    contract = echo_contract(None, 2, requirements={"min_score": 0.75})
    contract["cases"][1]["weight"] = 3
    record = driftgate.test(contract, backend=lambda text: "text 1")
    assert (record.passed, record.metrics.score, record.metrics.pass_rate) == (True, 0.75, 0.5)


def test_no_output_is_an_error_and_nothing_measured_is_not_a_verdict():
    cases = [{"input": "q", "output": None}, {"input": "q", "output": ""}]
    record = driftgate.test({"evaluators": [{"not_contains": "x"}], "cases": cases})
    assert [case.verdict for case in record.results] == ["errored", "passed"]
    with pytest.raises(driftgate.DriftgateError, match="nothing was measured"):
        driftgate.test(echo_contract(None, requirements={"max_error_rate": 1}), backend=lambda text: None)


def test_repeats_count_every_answer_and_the_case_as_the_unit():
    answers = itertools.cycle(["text 0", "text 0", "text 0", "other"])
    record = driftgate.test(echo_contract(None, 1), backend=lambda text: next(answers), repeats=4, max_concurrency=1)
    (case,) = record.results
    assert (case.verdict, case.output, len(case.repeats), record.passed) == ("failed", "other", 4, False)
    assert (record.metrics.pass_rate, record.intervals["pass_rate"].n, record.metrics.counts.unstable) == (0.75, 1, 1)
    assert driftgate.load_report(record.run_id).metrics == record.metrics


def test_a_limit_that_is_met_exactly_holds():
    cases = [{"input": "x", "output": {"a": p, "b": 1 - p}, "expected": "a"} for p in [0.9] * 7 + [0.6] * 3]
    contract = {"decision": DECISION, "cases": cases, "evaluation": {"confidence_threshold": 0.8}}
    assert driftgate.test(contract | {"requirements": {"max_abstention_rate": 0.3}}).passed


@pytest.mark.parametrize(
    "answer",
    [
        {"a": 1},
        {"a": True, "b": 0},
        {"a": "1", "b": 0},
        {"a": 1.5, "b": -0.5},
        {"a": float("nan"), "b": 1},
        {"a": 0.33, "b": 0.66},
        {"a": 1, "b": 0, "c": 0},
        "a",
    ],
)
def test_invalid_probabilities_are_errors(answer):
    contract = {"decision": DECISION, "cases": [{"input": "bad"}, {"input": "good"}]}
    record = driftgate.test(contract, backend=lambda text: answer if text == "bad" else {"a": np.float32(1), "b": 0})
    assert (record.metrics.counts.errors_by_kind, record.passed) == ({"invalid_response": 1}, False)


def test_a_classifier_that_gives_only_a_label():
    cases = [{"input": "A", "expected": "a"}, {"input": "a", "expected": "b"}, {"input": "c", "expected": "b"}]
    record = driftgate.test({"decision": DECISION | {"answers": "label"}, "cases": cases}, backend=lambda text: text)
    assert [case.verdict for case in record.results] == ["passed", "failed", "errored"]
    assert (record.metrics.classification.accuracy, record.metrics.calibration) == (0.5, None)
    assert driftgate.load_report(record.run_id).status == "fail"


ANSWERS = st.lists(
    st.tuples(st.lists(st.integers(1, 50), min_size=3, max_size=3), st.integers(0, 2)), min_size=1, max_size=40
)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(ANSWERS)
def test_metrics_agree_with_scikit_learn_and_scipy(answers):
    odds = np.array([weights for weights, _ in answers], dtype=float)
    odds /= odds.sum(axis=1, keepdims=True)
    truth, chosen = np.array([label for _, label in answers]), odds.argmax(axis=1)
    cases = [
        {"input": "x", "output": dict(zip(LABELS, p, strict=True)), "expected": LABELS[t]}
        for p, t in zip(odds, truth, strict=True)
    ]
    record = driftgate.test({"decision": {"name": "d", "type": "score", "levels": LABELS}, "cases": cases})
    found, fit = record.metrics.classification, record.metrics.calibration
    assert found.accuracy == pytest.approx(metrics.accuracy_score(truth, chosen))
    assert found.macro_f1 == pytest.approx(metrics.f1_score(truth, chosen, average="macro", zero_division=0))
    assert found.ordinal_mae == pytest.approx(metrics.mean_absolute_error(truth, chosen))
    per_label = metrics.precision_recall_fscore_support(truth, chosen, labels=[0, 1, 2], zero_division=0)
    assert np.allclose(
        [(m.precision, m.recall, m.f1, m.support) for m in found.per_label.values()], np.transpose(per_label)
    )
    assert fit.nll == pytest.approx(metrics.log_loss(truth, odds, labels=[0, 1, 2]))
    assert fit.brier == pytest.approx(metrics.brier_score_loss(truth, odds, labels=[0, 1, 2], scale_by_half=False))
    bins = np.digitize(odds.max(axis=1), np.arange(1, 10) / 10, right=True)
    gaps = np.bincount(bins, weights=(truth == chosen) - odds.max(axis=1))
    assert fit.ece == pytest.approx(np.abs(gaps).sum() / len(cases))
    wilson = stats.binomtest(int((truth == chosen).sum()), len(cases)).proportion_ci(method="wilson")
    assert (record.intervals["accuracy"].low, record.intervals["accuracy"].high) == pytest.approx(wilson, abs=1e-9)


def decided(rows, **contract):
    cases = [
        {"input": str(n), "output": {"a": a, "b": 1 - a}, "expected": label, "lang": lang}
        for n, (a, label, lang) in enumerate(rows)
    ]
    return driftgate.test({"decision": DECISION, "cases": cases} | contract)


ROWS = [(0.9, "a", "en")] * 8 + [(0.6, "b", "fr"), (0.3, "b", "fr")]


def test_gates_for_each_label_and_segment_see_what_the_mean_hides():
    per_label = {"*": {"min_recall": 0.9}, "a": {"min_precision": 0.8}}
    record = decided(
        ROWS,
        requirements={
            "min_accuracy": 0.9,
            "per_label": per_label,
            "per_segment": {"by": ["lang"], "min_accuracy": 0.9},
        },
    )
    assert [gate for gate, status in statuses(record).items() if status == "fail"] == [
        "label[b].min_recall",
        "segment[lang=fr].min_accuracy",
    ]
    assert record.metrics.classification.confusion == {"a": {"a": 8}, "b": {"a": 1, "b": 1}}
    assert driftgate.load_report(record.run_id).checks == record.checks
    assert not decided(
        ROWS, requirements={"per_segment": {"by": ["lang"], "min_segment_size": 50, "min_accuracy": 0}}
    ).passed
    with pytest.raises(driftgate.InvalidInput, match="did you mean 'lang'"):
        decided(ROWS, requirements={"per_segment": {"by": ["lnag"], "min_accuracy": 0.9}})


def test_each_route_of_the_policy_is_measured():
    routes = [{"when": {"confidence_gte": 0.9}, "action": "accept"}, {"action": "abstain"}]
    assert [(r.share, r.accuracy) for r in decided(ROWS, policy={"routes": routes}).metrics.routes] == [
        (0.8, 1),
        (0.2, 0.5),
    ]


def test_few_cases_are_said_to_be_few_and_can_be_refused():
    gates = {
        "min_accuracy": 0.8,
        "min_macro_f1": 0.5,
        "max_nll": 1,
        "max_brier": 1,
        "max_ece": 0.01,
        "max_latency_p95_ms": 99,
    }
    record = decided(ROWS, requirements=gates)
    assert all(check.n == 10 and check.interval[0] <= check.value <= check.interval[1] for check in record.checks)
    assert all(
        any(words in notice for notice in record.notices) for words in ("min_accuracy could go", "perfectly calibrated")
    )
    assert not decided(ROWS, requirements={"min_cases": 11}).passed
    on_bound = {"requirements": {"min_accuracy": 0.8}, "evaluation": {"gate_on": "bound"}}
    assert [decided(ROWS * times, **on_bound).passed for times in (1, 10)] == [False, True]


@given(st.integers(1, 60), st.integers(51, 99))
def test_the_noise_floor_and_the_mean_interval_agree_with_scipy(n, percent):
    p, counts = percent / 100, np.arange(n + 1)
    record = decided([(p, "a", "")] * n, requirements={"max_nll": 9})
    assert record.metrics.calibration.noise_floor == pytest.approx(
        stats.binom.pmf(counts, n, p) @ np.abs(counts / n - p)
    )
    losses = [-np.log(p)] * n + [-np.log(1 - p)]
    _, high = stats.t.interval(0.95, n, np.mean(losses), stats.sem(losses))
    assert decided([(p, "a", "")] * n + [(p, "b", "")], requirements={"max_nll": 9}).checks[0].interval[
        1
    ] == pytest.approx(high, rel=0.01)


def test_soft_labels_and_contradictions():
    cases = [
        {"input": "x", "output": {"a": 0.7, "b": 0.3}, "expected": expected} for expected in ({"a": 0.7, "b": 0.3}, "b")
    ]
    first = driftgate.test({"decision": DECISION, "cases": cases[:1]})
    assert (first.results[0].expected, first.metrics.calibration.brier) == ("a", 0)
    assert driftgate.load_report(first.run_id).metrics.calibration.nll == pytest.approx(stats.entropy([0.7, 0.3]))
    assert "different labels in: case-1 and case-2" in driftgate.test({"decision": DECISION, "cases": cases}).notices[0]
