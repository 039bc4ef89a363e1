import json
import shutil
import subprocess
import sys

import pytest
import verdict_simulation as simulation
from builders import DECISION, chat_reply, echo_cases, echo_contract, problems
from scipy import stats

import driftgate
from driftgate.project import pinning
from driftgate.project.config import load_project

LOOSE = {"requirements": {"min_pass_rate": 0.1}}


class App:
    """A project whose backend is wrong for `wrong` cases always, and for `flaky` ones at the first try."""

    def __init__(self, write, serve):
        self.write, self.wrong, self.flaky = write, set(), set()
        self.service = serve(self._respond)
        write("driftgate.yaml", "contracts: ['*.json']")
        self.define()

    def define(self, count=10, **more):
        self.write("c.json", echo_contract({"provider": "http", "url": self.service.url}, count, **more))

    def _respond(self, seen):
        number = int(seen.body["input"].split()[1])
        is_wrong = number in self.wrong | self.flaky
        self.flaky.discard(number)
        return {"output": "oops" if is_wrong else seen.body["input"]}

    def run(self, wrong=(), flaky=(), **options):
        self.wrong, self.flaky, self.service.seen = set(wrong), set(flaky), []
        outcome = driftgate.run(**options)
        return outcome.errors[0].error if outcome.errors else outcome.runs[0]


@pytest.fixture
def app(write, serve):
    return App(write, serve)


def failed(record):
    return [check.gate for check in record.checks if check.status == "fail"]


def git(*arguments):
    subprocess.run(
        ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments], check=True, capture_output=True
    )


def test_broken_flaky_and_fixed_cases_are_named(app):
    app.define(**LOOSE)
    assert app.run(wrong=[0, 1]).passed
    record = app.run(wrong=[1, 2], flaky=[3])
    outcome = record.regression
    assert (outcome.broken, outcome.flaky, outcome.fixed, failed(record)) == (
        ["c2"],
        ["c3"],
        ["c0"],
        ["max_broken_cases"],
    )
    assert [len(case.retests) for case in record.results[:4]] == [0, 0, 8, 1]
    assert "c2 (failed 9 tries in a row; passed in the baseline)" in driftgate.summary(record)
    assert driftgate.load_report(record.run_id).regression == outcome


def test_a_flaky_case_passes_unless_it_is_critical_or_half_are(app):
    assert app.run(flaky=[3]).passed
    assert failed(app.run(flaky=range(5))) == ["min_plausible_pass_rate"]
    app.define(cases=[case | {"critical": True} for case in echo_cases(10)])
    assert (app.run(flaky=[3]).passed, len(app.service.seen)) == (False, 10)


def test_retests_stop_once_twenty_are_confirmed(app):
    app.define(60, evaluation={"max_concurrency": 1})
    assert (len(app.run(wrong=range(50)).regression.failing), len(app.service.seen)) == (50, 60 + 20 * 8)


@pytest.mark.parametrize("terms", [{}, LOOSE])
def test_two_more_cases_breaking_in_each_run_fail_every_run(app, terms):
    app.define(20, **terms)
    assert app.run().passed
    assert [len(app.run(wrong=range(2 * step)).regression.broken) for step in range(1, 6)] == [2, 4, 6, 8, 10]


def test_an_allowance_and_first_answers_do_not_slide(app):
    app.define(100, **LOOSE, regression={"max_broken_cases": 2})
    assert [app.run(wrong=range(count)).passed for count in (0, 2, 4)] == [True, True, False]
    runs = [app.run(flaky=range(count)) for count in (2, 4, 6)]
    assert [failed(record) for record in runs] == [[], [], ["max_significant_drop"]]
    assert "could go unseen" in driftgate.summary(runs[0])
    assert "a real drop" in driftgate.summary(runs[2])


def test_first_answers_move_on_a_significant_gain(app):
    app.define(30, **LOOSE)
    assert [app.run(flaky=range(count)).passed for count in (10, 0, 10)] == [True, True, False]


def test_segments_are_tested_together_with_the_whole(app):
    cases = [case | {"lang": "fr" if number < 8 else "en"} for number, case in enumerate(echo_cases(100))]
    app.define(cases=cases, regression={"segment_by": ["lang"]}, **LOOSE)
    app.run(flaky=range(90, 95))
    assert failed(app.run(flaky=range(8))) == ["segment[lang=fr].max_significant_drop"]


def test_added_removed_and_edited_cases_are_listed_and_count_as_new(app):
    app.define(4, **LOOSE)
    app.run()
    cases = echo_cases(5)[1:]
    cases[0]["expected"], cases[1]["system_prompt"] = "other", "changed"
    app.define(cases=cases, **LOOSE)
    outcome = app.run(wrong=[2, 4]).regression
    assert (outcome.added, outcome.removed, outcome.edited, outcome.broken) == (["c4"], ["c0"], ["c1"], ["c2"])


def test_what_would_stay_green_for_ever_is_exit_2(app, cli, write):
    app.define(**LOOSE)
    assert "no baseline" in cli("run", env={"CI": "true"}).err
    assert not app.service.seen
    assert cli("run", "--no-baseline", env={"CI": "true"}).code == cli("run", env={"CI": "true"}).code == 0
    app.define(cases=[case | {"id": f"new-{case['id']}"} for case in echo_cases(3)])
    assert "no case is the same" in app.run()
    app.define(regression={"baseline": "pinned"})
    assert "echo.baseline.json is missing" in app.run()
    write("echo.baseline.json", "<<<<<<< HEAD")
    assert "echo.baseline.json:1: not a readable baseline" in app.run()


def test_a_filtered_run_never_becomes_a_baseline(app, cli):
    app.define(cases=[case | {"tags": [case["id"]]} for case in echo_cases(3)], **LOOSE)
    filtered = app.run(tags=["c0"])
    assert cli("baseline", "pin").code == cli("baseline", "pin", filtered.run_id).code == 2
    whole = app.run()
    assert (whole.regression.baseline_source, app.run(tags=["c0"]).regression.removed) == (None, [])
    assert app.run(wrong=[1]).regression.baseline_run_id == whole.run_id


def test_each_branch_has_its_own_baseline_and_falls_back_to_main(app, monkeypatch):
    def on(branch):
        monkeypatch.setenv("GITHUB_HEAD_REF", branch)
        return app.run()

    main, first, second, again = map(on, ("main", "feature/a", "feature/b", "feature/a"))
    assert [record.regression.baseline_run_id for record in (first, second, again)] == [
        main.run_id,
        main.run_id,
        first.run_id,
    ]


def test_a_fresh_clone_with_the_committed_baseline_catches_a_break_and_shows_what_is_accepted(app, cli, folder):
    app.define(**LOOSE)
    app.run()
    assert cli("baseline", "pin").code == 0
    before = (folder / "echo.baseline.json").read_text()
    assert ("text 3" not in before, len(before.splitlines())) == (True, 18)
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "pin"], ["clone", ".", "clone"]):
        git(*command)
    app.wrong, clone = {3}, {"cwd": folder / "clone", "env": {"CI": "true"}}
    done = cli("run", **clone)
    assert (done.code, "broken       c3" in done.out) == (1, True)
    assert cli("baseline", "accept", "--case", "c33", "--reason", "x", **clone).code == 2
    assert cli("baseline", "accept", "--case", "c3", "--reason", "New policy", **clone).code == 0
    after = (folder / "clone/echo.baseline.json").read_text()
    assert sum(old != new for old, new in zip(before.splitlines(), after.splitlines(), strict=True)) == 1
    done = cli("run", "--baseline-ref", "origin/main", **clone)
    assert (done.code, "accepted     c3: New policy" in done.out) == (0, True)
    assert "accepted c3: New policy" in cli("baseline", "show", **clone).out
    assert cli("baseline", "unpin", **clone).code == 0
    assert [cli("run", "--baseline-ref", ref, **clone).code for ref in ("origin/main", "--output=x")] == [2, 2]


def test_only_a_pin_accepts_a_failing_case(app, cli):
    assert not app.run(wrong=range(6)).passed
    assert "6 failing" in cli("baseline", "pin").out
    assert [app.run(wrong=range(count)).passed for count in (6, 7)] == [True, False]


def test_a_decision_with_its_own_gates_is_held_to_those(write, cli, folder):
    def run(*answers):
        cases = [{"input": str(n), "expected": "a", "output": {"a": a, "b": 1 - a}} for n, a in enumerate(answers)]
        write(
            "decguard.yaml",
            {
                "decision": DECISION,
                "cases": cases,
                "regression": {"max_accuracy_drop": 0.25, "max_mean_tv_distance": 0.3},
            },
        )
        return failed(driftgate.run().runs[0])

    assert run(0.9, 0.9, 0.9, 0.1) == []
    assert [run(0.9, 0.9, 0.4, 0.1), run(0.9, 0.4, 0.4, 0.1)] == [[], ["max_accuracy_drop"]]
    assert cli("baseline", "pin").code == 0
    shutil.rmtree(folder / ".driftgate")
    assert run(0.5, 0.9, 0.9, 0.1) == ["max_mean_tv_distance"]


def test_a_changed_judge_voids_scores(write, serve):
    scores = {"kind": 1, "harsh": 0.75}
    service = serve(lambda seen: chat_reply(json.dumps({"pass": True, "score": scores[seen.body["model"]]})))
    write("driftgate.yaml", "contracts: [c.json]")

    def run(model, output):
        judge = {"provider": "openai", "url": service.url, "model": model}
        write(
            "c.json",
            {
                "judge": judge,
                "evaluators": [{"judge": "Good"}],
                "regression": {"max_score_drop": 0.1},
                "cases": [{"input": "q", "output": output}],
            },
        )
        return driftgate.run().runs[0]

    assert [run("kind", "a").passed, run("harsh", "a").regression.scores_compare] == [True, False]
    scores["harsh"] = 0.6
    assert failed(run("harsh", "b")) == ["max_score_drop"]


def test_the_detectable_drop_is_found_four_times_in_five(app):
    app.define(100)
    app.run()
    drop = app.run().regression.tests["pass_rate"].detectable_drop
    # With no noise, six cases getting worse are significant.
    assert stats.binom.sf(5, 100, drop) == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize("rates", [simulation.FLAKY, simulation.COINS], ids=["flaky", "coins"])
def test_unchanged_systems_stay_green(rates):
    red = simulation.false_alarms(rates, trials=5, runs=20, seed=0)
    assert sum(red) / len(red) <= 0.05


def test_real_drops_are_caught_and_intervals_cover():
    assert simulation.broken_cases_named(20, seed=0) >= 0.95
    assert simulation.diffuse_drop_caught(10, seed=0) >= 0.9
    assert min(map(simulation.coverage, (20, 100, 1000))) >= 0.94


def test_neither_a_rival_nor_an_uncompared_run_becomes_the_baseline(app, cli):
    app.define(**LOOSE)
    assert app.run().passed
    assert app.run(wrong=[1], baseline=False).passed
    assert app.run(wrong=[1]).regression.broken == ["c1"]
    assert app.run().passed
    driftgate.test("c.json", backend=lambda _: "wrong")
    assert "failing" not in cli("baseline", "pin").out


def test_an_evaluator_gate_added_after_the_pin_measures_the_drop(app, cli):
    app.define(**LOOSE)
    assert app.run().passed
    assert cli("baseline", "pin").code == 0
    app.define(**LOOSE, regression={"max_broken_cases": 5, "per_evaluator": {"equals": 0.01}})
    assert failed(app.run(wrong=[1, 2])) == ["evaluator[equals].max_relative_score_drop"]


def test_retests_count_towards_the_cost(write):
    write("paid.py", "import driftgate\ndef answer(text): return driftgate.Answer('no', usage={'cost_usd': 1})")
    write("decguard.yaml", echo_contract({"provider": "python", "function": "paid:answer"}, 1))
    assert driftgate.run().runs[0].metrics.cost_usd == 9


def test_a_line_or_a_contract_taken_out_of_the_baseline_is_shown(app, cli, folder):
    app.define(**LOOSE)
    assert app.run().passed
    assert cli("baseline", "pin").code == 0
    git("init", "-b", "main")
    git("add", ".")
    git("commit", "-m", "pin")
    pinned = folder / "echo.baseline.json"
    pinned.write_text("".join(line for line in pinned.read_text().splitlines(True) if '"c1"' not in line))
    assert app.run(wrong=[1], baseline_ref="main").regression.since_ref.removed == ["c1"]
    pinned.unlink()
    app.define(name="renamed")
    assert "echo.baseline.json" in driftgate.run(baseline_ref="main").notices[0]


def test_an_outage_shows_in_the_history_and_is_never_pinned(app, cli):
    assert app.run().passed
    app.service.respond = lambda seen: (400, {})
    assert "every case errored" in app.run()
    assert cli("list").out.count("FAIL") == 1
    assert "10 cases" in cli("baseline", "pin").out


def accept(*case_ids, reason="Intended"):
    pinning.accept(load_project(), list(case_ids), reason, None)


def pin():
    return pinning.pin(load_project(), None)[0].baseline


def test_a_removed_case_keeps_its_reason(app):
    app.run()
    pin()
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "pin"]):
        git(*command)
    app.define(9)
    assert app.run().regression.removed == ["c9"]
    accept("c9", reason="The feature is gone")
    record = app.run(baseline_ref="main")
    assert (record.regression.removed, record.regression.since_ref.removed) == ([], ["c9"])
    assert "c9: The feature is gone" in driftgate.summary(record)
    assert pin().removed == {"c9": "The feature is gone"}
    app.define(10)
    app.run(flaky=[4])
    assert pin().removed == {}
    # A new pin lowers the bar for first answers, which a reviewer must see.
    assert app.run(baseline_ref="main").regression.since_ref.accepted == {"c4": None}


def test_accepting_a_case_with_no_id_leaves_its_neighbours_standing(app):
    def define(*numbers):
        app.define(cases=[{"input": f"text {n}", "expected": f"text {n}"} for n in numbers], **LOOSE)

    define(1, 2, 3, 4)
    app.run()
    pin()
    define(0, 1, 2, 3, 4)
    assert app.run(wrong=[0, 2]).regression.broken == ["case-3"]
    accept("case-1", "case-3")
    outcome = app.run(wrong=range(4)).regression
    assert (outcome.broken, outcome.added, outcome.removed) == (["case-2", "case-4"], [], [])
    assert app.run(wrong=[0, 2]).passed
    assert [case.accepted for case in pin().cases] == ["Intended", None, "Intended", None, None]


def test_a_flaky_case_is_not_called_broken_because_others_fail(app):
    app.define(10, **LOOSE, evaluation={"max_concurrency": 1}, regression={"retests": 1})
    app.run()
    app.define(cases=echo_cases(40)[::-1], **LOOSE, evaluation={"max_concurrency": 1}, regression={"retests": 1})
    assert app.run(wrong=range(10, 40), flaky=[0]).regression.flaky == ["c0"]
    app.define(40, **LOOSE, evaluation={"max_concurrency": 1}, regression={"retests": 1, "max_broken_cases": 25})
    app.run()
    assert len(app.run(wrong=range(22), flaky=range(30, 40)).regression.broken) == 22


@pytest.mark.parametrize(
    ("terms", "right", "wrong"),
    [
        ({"decision": DECISION, "regression": {"max_accuracy_drop": 0.1}}, {"a": 0.9, "b": 0.1}, {"a": 0.1, "b": 0.9}),
        ({"decision": DECISION, "regression": {"max_brier_increase": 0.1}}, {"a": 0.9, "b": 0.1}, {"a": 0.1, "b": 0.9}),
        ({"evaluators": ["equals"], "regression": {"max_pass_rate_drop": 0.1}, **LOOSE}, "a", "b"),
        ({"evaluators": ["equals"], "regression": {"max_score_drop": 0.1}, **LOOSE}, "a", "b"),
        ({"evaluators": ["equals"], "regression": {"max_relative_score_drop": 0.1}, **LOOSE}, "a", "b"),
        ({"evaluators": ["equals"], "regression": {"per_evaluator": {"equals": 0.1}}, **LOOSE}, "a", "b"),
    ],
    ids=range(6),
)
def test_a_baseline_with_repeats_counts_every_answer(write, serve, terms, right, wrong):
    answers = []
    service = serve(lambda seen: dict.fromkeys(["output", "probabilities"], answers.pop()))
    backend = {"provider": "http", "url": service.url}
    write("decguard.yaml", terms | {"backend": backend, "cases": [{"input": "q", "expected": "a"}]})

    def run(n_right, n_wrong):
        answers[:] = [right] * n_right + [wrong] * n_wrong
        return driftgate.run(repeats=len(answers), max_concurrency=1).runs[0]

    first, same, worse = run(3, 1), run(6, 2), run(2, 2)
    assert [first.passed, same.passed, worse.passed] == [True, True, False]
    (ours,) = [check for check in worse.checks if check.status == "fail"]
    (theirs,) = [check for check in driftgate.diff(first, worse, contract="decguard.yaml").checks if not check.implicit]
    assert ours.value == pytest.approx(theirs.value)
    assert round(ours.value, 2) in (0.25, 0.33, 0.4)


@pytest.mark.parametrize("gate", ["max_ece_increase", "max_latency_p95_increase_ms"])
def test_a_baseline_that_lacks_what_a_new_gate_compares_is_refused(write, gate):
    cases = [{"id": name, "input": name, "expected": "a", "output": {"a": 0.9, "b": 0.1}} for name in "xy"]
    terms = {"decision": DECISION, "cases": cases}
    write("decguard.yaml", terms | {"regression": {"max_accuracy_drop": 0} if "latency" in gate else {}})
    driftgate.run()
    pin()
    write("decguard.yaml", terms | {"regression": {gate: 0.1}})
    driftgate.test("decguard.yaml")
    accept("x")
    assert "older than the contract's regression gates" in driftgate.run().errors[0].error


def test_regression_gates_with_nothing_to_compare_say_that_they_check_nothing(write):
    cases = [{"input": "q", "expected": "a", "output": {"a": 0.1, "b": 0.9}}]
    write("decguard.yaml", {"decision": DECISION, "cases": cases, "regression": {"max_accuracy_drop": 0}})
    assert ["wrong ones pass" in "".join(driftgate.run().runs[0].notices) for _ in range(2)] == [True, False]


def test_max_cost_holds_from_one_contract_to_the_next(write):
    write(
        "billed.py",
        """
        import driftgate
        calls = []
        def answer(text):
            calls.append(text)
            return driftgate.Answer(text, usage={"cost_usd": 1})
        """,
    )
    write("driftgate.yaml", "contracts: ['*.json']")
    for name in "ab":
        write(f"{name}.json", echo_contract({"provider": "python", "function": "billed:answer"}, name=name))
    assert len(driftgate.run(max_cost=2.5).errors) == 2
    assert len(sys.modules["billed"].calls) == 2


def test_a_pin_names_the_cases_that_it_leaves_out(app):
    app.service.respond = lambda seen: (400, {}) if seen.body["case_id"] == "c3" else {"output": seen.body["input"]}
    app.run()
    assert pinning.pin(load_project(), None)[0].left_out == ["c3"]


@pytest.mark.parametrize("repeats", [1, 2])
def test_errors_within_their_budget_neither_make_a_drop_nor_hide_one(app, repeats):
    app.define(40, requirements={"min_pass_rate": 0.1, "max_error_rate": 0.3})
    answer, erring = app.service.respond, set()

    def respond(seen):
        is_down = seen.body["case_id"] in erring
        erring.discard(seen.body["case_id"])
        return (400, {}) if is_down else answer(seen)

    def run(errors, **more):
        erring.update(f"c{number}" for number in errors)
        return failed(app.run(repeats=repeats, max_concurrency=1, **more))

    app.service.respond = respond
    assert [run(range(10)), run(range(10, 20))] == [[], []]
    assert run([], flaky=range(30, 40)) == ["max_significant_drop"]


def test_misspelt_names_under_regression_are_pointed_out(app):
    (problem,) = problems({"decision": DECISION, "regression": {"per_evaluator": {"equals": 0}}})
    assert "a decision has no evaluators" in problem
    app.define(regression={"per_evaluator": {"equal": 0}})
    assert "regression.per_evaluator.equal: no such evaluator; did you mean 'equals'" in app.run()
    app.define(
        cases=[case | {"metadata": {"lang": "en"}} for case in echo_cases(2)], regression={"segment_by": ["lng"]}
    )
    assert "'lng', so regression.segment_by divides nothing; did you mean 'lang'" in app.run().notices[0]


def test_a_decision_baseline_that_no_longer_applies_is_refused(write):
    def run(text, options, **regression):
        output = dict(zip(options, (0.9, 0.1), strict=True))
        cases = [{"id": "known", "input": text, "expected": "a", "output": output}, {"input": "new", "output": output}]
        write("decguard.yaml", {"decision": DECISION | {"options": options}, "cases": cases, "regression": regression})
        return "".join(error.error for error in driftgate.run().errors)

    assert run("q", ["a", "b"], max_mean_tv_distance=0.06) == ""
    assert "gates or labels" in run("q", ["a", "c"], max_mean_tv_distance=0.06)
    assert "nothing could be compared" in run("edited", ["a", "b"])


@pytest.mark.parametrize("kind", [{"evaluators": ["equals"]}, {"decision": DECISION | {"answers": "label"}}])
def test_a_run_alone_replaces_a_last_pass_that_a_new_gate_cannot_use(write, kind):
    terms = kind | {"backend": {"provider": "mock", "default": "a"}, "cases": [{"input": "q", "expected": "a"}]}
    write("decguard.yaml", terms)
    driftgate.run()
    write("decguard.yaml", terms | {"regression": {"max_latency_p95_increase_ms": 1e9}})
    assert "--no-baseline` starts afresh" in driftgate.run().errors[0].error
    assert driftgate.run(baseline=False).passed
    assert driftgate.run().runs[0].regression.baseline_source == "last_passing"


@pytest.mark.parametrize("off", [{"baseline": "none"}, {"gate": False}])
def test_regression_gates_that_are_switched_off_do_not_lift_the_default_bar(write, off):
    cases = [{"input": "q", "expected": "a", "output": {"a": 0.1, "b": 0.9}}]
    write("decguard.yaml", {"decision": DECISION, "cases": cases, "regression": {"max_accuracy_drop": 0} | off})
    assert driftgate.run().exit_code == 1
