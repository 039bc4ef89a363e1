import random

import pytest
from builders import DECISION, echo_contract
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import jensenshannon

import driftgate

RIGHT, WRONG = {"a": 0.9, "b": 0.1}, {"a": 0.2, "b": 0.8}


def run(outputs, ids=None, inputs=None, **case):
    """None stands for an error."""
    cases = [{"input": f"text {n}", "expected": "a", "output": output} | case for n, output in enumerate(outputs)]
    for key, values in (("id", ids), ("input", inputs)):
        for each, value in zip(cases, values or (), strict=False):
            each[key] = value
    return driftgate.test({"decision": DECISION, "cases": cases})


def gated(before, after, **regression):
    return driftgate.diff(before, after, contract={"decision": DECISION, "regression": regression})


def test_a_drop_that_equals_its_limit_holds():
    before, after = run([RIGHT] * 8 + [WRONG] * 2), run([RIGHT] * 7 + [WRONG] * 3)
    assert gated(before, after, max_accuracy_drop=0.1).passed
    assert not gated(before, after, max_accuracy_drop=0.09).passed
    assert "-0" not in gated(before, before, max_accuracy_drop=0).checks[0].message


@pytest.mark.parametrize(
    ("before", "after"), [(([RIGHT], ["x"]), ([RIGHT], ["y"])), (([RIGHT, None], None), ([None, RIGHT], None))]
)
def test_comparing_nothing_is_not_a_pass(before, after):
    with pytest.raises(driftgate.DriftgateError, match="nothing can be compared"):
        driftgate.diff(run(*before), run(*after))


def test_partial_overlap_and_hidden_errors_are_said_and_can_be_gated():
    before, after = run([RIGHT, None, RIGHT, RIGHT], "wxyz"), run([RIGHT, RIGHT, None, RIGHT], "wxyv")
    found = driftgate.diff(before, after)
    assert (found.passed, found.added, found.removed) == (True, ["v"], ["z"])
    assert all(
        any(words in notice for notice in found.notices) for words in ("No gate looks", "3 of 4", "offset 1 new")
    )
    assert not gated(before, after, min_matched_share=0.8).passed
    assert not gated(before, after, max_newly_errored=0).passed


def test_a_line_added_at_the_top_shifts_no_pair():
    found = driftgate.diff(run([RIGHT, WRONG], inputs="pq"), run([WRONG, RIGHT, WRONG], inputs="npq"))
    assert (found.counts.matched, found.counts.answer_flips, found.added, found.edited) == (2, 0, ["case-1"], [])
    assert driftgate.diff(run([RIGHT], "x", "p"), run([RIGHT], "x", "q")).edited == ["x"]


def test_a_misspelt_segment_key_is_pointed_out():
    record = run([RIGHT], metadata={"locale": "en"})
    assert "No case has the metadata key 'locle'" in driftgate.diff(record, record, segment_by=["locle"]).notices[-1]


def test_text_runs_by_id_and_as_project_reports(cli, write):
    contract = echo_contract(None, 20)
    for name, broken in (("before", ()), ("after", (3,))):
        contract["cases"] = [
            case | {"output": "oops" if n in broken else case["input"]} for n, case in enumerate(contract["cases"])
        ]
        write("c.json", contract)
        run_id = cli("run", "c.json", "-o", f"{name}.json", "-f", "json").json["runs"][0]["run_id"]
    done = cli("diff", "before.json", run_id, "-o", "d.json")
    assert (done.code, done.out.splitlines()[0]) == (1, "FAIL  echo: 1 of 20 answers changed, 1 newly wrong")
    assert "after     oops" in done.out
    assert cli("report", "d.json").out == done.out
    assert cli("diff", "after.json", "before.json").code == cli("report", "before.json").code == 0
    write("c.json", contract | {"regression": {"max_pass_rate_drop": 0.05}})
    assert cli("diff", "before.json", "after.json", "-c", "c.json").code == 0


ODDS = st.integers(0, 20).map(lambda n: {"a": n / 20, "b": 1 - n / 20})


@given(st.lists(st.tuples(ODDS, ODDS), min_size=1, max_size=40))
def test_distances_and_the_paired_test_agree_with_scipy(answers):
    found = driftgate.diff(*(run(side) for side in zip(*answers, strict=True)))
    divergences = [jensenshannon([*p.values()], [*q.values()], base=2) ** 2 for p, q in answers]
    assert found.shift.mean_js_divergence == pytest.approx(sum(divergences) / len(answers), abs=1e-9)
    assert found.shift.max_tv_distance == pytest.approx(max(abs(p["a"] - q["a"]) for p, q in answers))
    worse, better = found.counts.newly_wrong, found.counts.newly_correct
    exact = stats.binomtest(worse, worse + better, alternative="greater").pvalue if worse + better else 1
    assert (found.paired_test.worse, found.paired_test.p_drop) == (worse, pytest.approx(exact))


def test_every_gated_change_has_an_interval_around_it():
    rng = random.Random(0)
    before, after = (run([{"a": (p := rng.random() ** power), "b": 1 - p} for _ in range(80)]) for power in (0.3, 0.6))
    gates = ["max_accuracy_drop", "max_macro_f1_drop", "max_ece_increase", "max_brier_increase", "max_nll_increase"]
    for check in gated(before, after, **dict.fromkeys([*gates, "max_latency_p95_increase_ms"], 0.5)).checks:
        assert (check.n, check.interval[0] <= check.value <= check.interval[1]) == (80, True), check
