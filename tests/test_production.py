import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from builders import DECISION
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import driftgate

POLICY = {"routes": [{"when": {"confidence_gte": 0.8}, "action": "accept"}, {"action": "human_review"}]}


def record(a=0.9, **fields):
    return {"decision": "pick", "probabilities": {"a": a, "b": 1 - a}, "selected": "a" if a >= 0.5 else "b"} | fields


@pytest.fixture
def check(write):
    def check(records, baseline=None, **production):
        earlier = baseline and write("before.jsonl", baseline)
        return driftgate.check(
            {"decision": DECISION, "production": production}, write("now.jsonl", records), baseline=earlier
        )

    return check


@given(
    st.lists(
        st.tuples(st.integers(1, 99), st.sampled_from("ab"), st.sampled_from(["en", "fr"])), min_size=1, max_size=30
    )
)
def test_metrics_agree_with_scikit_learn_overall_and_by_segment(check, rows):
    report = check(
        [record(a / 100, outcome=o, latency_ms=a, metadata={"l": lang}) for a, o, lang in rows], segments=["l"]
    )
    for found, wanted in [(report.metrics, ("en", "fr")), *((s.metrics, (s.value,)) for s in report.segments)]:
        odds, truth = (
            np.array(side) for side in zip(*((a / 100, o == "a") for a, o, lang in rows if lang in wanted), strict=True)
        )
        assert found.outcomes.accuracy == pytest.approx(metrics.accuracy_score(truth, odds >= 0.5))
        assert found.calibration.nll == pytest.approx(metrics.log_loss(truth, odds, labels=[False, True]))
        assert found.calibration.brier == pytest.approx(2 * np.mean((odds - truth) ** 2))
        assert found.latency_ms.p95 == pytest.approx(np.percentile(odds * 100, 95))


def test_a_changed_label_mix_is_seen_and_gated_overall_and_by_segment(check):
    before = [record(0.9, metadata={"l": "en"}), record(0.1, metadata={"l": "fr"})] * 10
    flipped = check([record(0.1)] * 20, [record(0.9)] * 20, requirements={"max_confidence_tv_distance": 0})
    assert (flipped.passed, flipped.drift.label_tv_distance, "label mix moved" in flipped.notices[0]) == (True, 1, True)
    swapped = [record(0.1, metadata={"l": "en"}), record(0.9, metadata={"l": "fr"})] * 10
    gate = {"max_label_tv_distance": 0.1}
    report = check(swapped, before, segments=["l"], requirements=gate, segment_requirements=gate)
    assert [found.status for found in report.checks] == ["pass", "fail", "fail"]


def test_a_tiny_segment_is_named_and_can_be_left_out(check):
    records = [record(outcome="a", metadata={"l": "en"})] * 50 + [record(metadata={"l": "fr"})]
    gates = {"segments": ["l"], "segment_requirements": {"min_accuracy": 0.8}}
    assert "l=fr could not be measured" in check(records, **gates).notices[0]
    assert [check(records, **gates, min_segment_size=size).passed for size in (1, 5, 99)] == [False, True, False]
    assert "check nothing" in check(records, segment_requirements={"min_accuracy": 0.8}).notices[1]


@pytest.mark.parametrize(
    "fields",
    [
        {"probabilities": {"b": 0.08766, "a": 0.91234}, "confidence": 0.912},
        {"probabilities": {"a": 0.5, "b": 0.5}, "selected": "b"},
        {"timestamp": "2027-01-02 08:00:00", "id": 7, "metadata": None},
        {"outcome_correct": "yes", "latency_ms": "12.5", "input": "\ud83d"},
    ],
)
def test_records_as_applications_write_them(check, fields):
    assert check([record(**fields)]).metrics.counts.total == 1


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"selected": "b"}, "any_selection"),
        ({"confidence": 0.5}, "has the probability 0.9"),
        ({"outcom": "a"}, "did you mean 'outcome'"),
        ({"outcome": "a", "outcome_correct": False}, "contradicts"),
        ({"action": "accept", "fallback": True}, "contradicts"),
        ({"timestamp": "02/01/2027"}, "timestamp: expected ISO 8601"),
        ({"latency_ms": "inf"}, "latency_ms"),
        ({"probabilities": {"a": "nan", "b": 1}}, "not a number"),
        ({"id": "record-1"}, "used before"),
        ({"metadata": {"l": []}}, "cannot name a segment"),
    ],
)
def test_a_bad_record_is_named_by_line(check, fields, cause):
    with pytest.raises(driftgate.InvalidInput, match=f"now.jsonl:2: .*{cause}"):
        check([record(), record(**fields)], segments=["l"])


def test_bad_lines_and_other_selections_are_allowed_only_on_request(check):
    assert check([record(selected="b", outcome="b")], any_selection=True).metrics.confidence.mean == pytest.approx(0.1)
    torn = json.dumps(record()) + '\n{"decision": "pi'
    assert check(torn, max_invalid_records=1).dataset.n_invalid == 1
    with pytest.raises(driftgate.InvalidInput):
        check('{"decision": "pi', max_invalid_records=1)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("r.jsonl", (json.dumps(record(outcome="a", metadata={"l": "en"})) + "\r\n\r\n").encode("utf-8-sig")),
        ("r.jsonl", json.dumps(record(outcome="a", metadata={"l": "en"})).encode("utf-16")),
        (
            "r.csv",
            b"Export\nDecision;probabilities.a;probabilities.b;Selected;Outcome;metadata.l\npick;0.9;0.1;A;a;en\n",
        ),
    ],
)
def test_record_files_as_people_save_them(write, name, content):
    report = driftgate.check({"decision": DECISION, "production": {"segments": ["l"]}}, write(name, content))
    assert (report.metrics.outcomes.accuracy, report.metrics.confidence.mean, report.segments[0].value) == (
        1,
        0.9,
        "en",
    )


def test_a_check_report_is_verified_and_keeps_no_secret(check, write, folder):
    driftgate.save_report(
        check([record(outcome="b", metadata={"api_key": "hunter2"})], requirements={"min_accuracy": 1}), "r.json"
    )
    text = (folder / "r.json").read_text()
    assert "hunter2" not in text
    assert not driftgate.load_report("r.json").passed
    assert driftgate.load_report("r.json", contract={"decision": DECISION}).passed
    with pytest.raises(driftgate.InvalidInput, match="changed after"):
        driftgate.load_report(write("r.json", text.replace('"accuracy": 0.0', '"accuracy": 1.0')))


def test_logged_decisions_are_fit_for_check(cli, write):
    write(
        "c.json",
        {"decision": DECISION, "backend": {"provider": "mock", "default": {"a": 0.7, "b": 0.3}}, "policy": POLICY},
    )
    for _ in range(2):
        assert (
            cli("run", "c.json", "hello", "--log", "log.jsonl").out
            == "human_review · selected a · confidence 0.700 · route 1\n"
        )
    assert cli("check", "c.json", "-d", "log.jsonl", "-f", "json").json["metrics"]["routing"]["human_review_rate"] == 1
    assert cli("run", "c.json", "hello", "--repeats", "2").code == cli("run", "c.json", "--log", "x").code == 2


def test_the_policy_from_python_outlives_an_outage(serve):
    service = serve(lambda seen: (401, {}) if seen.body["input"] == "down" else {"probabilities": {"a": 0.8, "b": 0.2}})
    contract = {"decision": DECISION, "backend": {"provider": "http", "url": service.url}, "policy": POLICY}
    with driftgate.Decider(contract, log="log.jsonl") as decider, ThreadPoolExecutor(4) as threads:
        for _ in range(8):
            with pytest.raises(driftgate.BackendError, match="401"):
                decider.decide("down")
        assert {routed.action for routed in threads.map(decider.decide, ["up"] * 20)} == {"accept"}
        assert asyncio.run(decider.decide_async("up", case_id="mine")).result.case_id == "mine"
    assert driftgate.check(contract, "log.jsonl").metrics.counts.total == 21
    with pytest.raises(driftgate.DriftgateError, match="no `policy`"):
        driftgate.Decider(contract | {"policy": None})
