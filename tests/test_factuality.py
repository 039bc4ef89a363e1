import json
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import driftgate
from driftgate.errors import DriftgateError
from driftgate.evaluators.facts import compare, settle, supported_by
from driftgate.providers.nli import NliModel

PAIRS = Path(__file__).parent.parent / "benchmarks/factuality"
STEADY = {"input": "q", "output": "x", "evaluators": [{"equals": "x"}]}
LIMIT = "The daily limit for an adult who takes these tablets with food is {}"
SAFE = "This medicine is {} to take during pregnancy when used at the dose printed on the label."
PAYMENT = '{"id":7,"name":"Ann","currency":"USD","amount":%d}'


def judge(expected, output, **options):
    case = {"input": "q", "output": output, "expected": expected, "evaluators": [{"factuality": options}]}
    return driftgate.test({"cases": [case, STEADY]}).results[0].evaluations[0]


@pytest.mark.parametrize(
    ("expected", "output"),
    [
        ("The capital of France is Paris.", "Paris is the capital of France."),
        ("42", "The answer is 42"),
        (42, "It is forty-two."),
        ("It costs 1,200 dollars.", "It costs 1200 dollars."),
        ("It is 5 km long.", "It is 5,000 metres long."),
        ("It leaves at 18:45 on 2026-06-21.", "It leaves on June 21st, 2026 at 6:45 pm."),
        ("Pets are not allowed.", "Pets are prohibited."),
        ("收货后7天内可以退货。", "您可以在收货后七天内退货。"),
        ("I can't help with that.", "Sorry, I cannot assist with this request."),
        ('{"a":1,"b":2}', 'Here it is:\n```json\n{"b":2,"a":1}\n```'),
        ({"a": [1]}, {"a": [1.0]}),
        ("Антон Чехов", "Пьеса написана Антоном Чеховым."),
        ("It is Canberra.", "Many people think it is Sydney, but it is Canberra."),
        ("You must be at least 18.", "You must be 18 or older."),
        ("The plan does not cover dental care.", "Dental care isn't covered under the plan."),
        ("See https://www.acme.example/help/.", "See acme.example/help for that."),
        ("The room is 20 m².", "The room is 20 square metres."),
        ("It lasts 15 minutes.", "It lasts a quarter of an hour."),
    ],
)
def test_right_answers_pass(expected, output):
    evaluation = judge(expected, output)
    assert (evaluation.verdict, evaluation.score) == ("passed", 1)


@pytest.mark.parametrize(
    ("expected", "output", "reason"),
    [
        (LIMIT.format(1200), LIMIT.format(12000), 'says "12000", expected "1200"'),
        (SAFE.format("safe"), SAFE.format("not safe"), "negation"),
        ("The balance is -50 today.", "The balance is 50 today.", 'expected "-50"'),
        ("It holds when x > 5.", "It holds when x < 5.", 'says "< 5"'),
        ("The fee is $5 a day.", "The fee is €5 a day.", 'says "€5"'),
        ("首都は東京です。", "首都は大阪です。", "東"),
        ("Столица — Москва.", "", "empty"),
        ("Ann hired Bob.", "Bob hired Ann.", "changed places"),
        ("Estonia, Latvia and Lithuania.", "Estonia and Latvia.", "Lithuania"),
        ("It is Paris.", "It is Paris or Lyon.", "Lyon"),
        ("It has shipped.", "I cannot confirm that it has shipped.", "declines"),
        ("We ship. It takes 5 days.", "We ship. It takes 5 days. It takes 9 days.", "9 days"),
        ("Votes are counted by hand.", "Votes are counted manually.", "a judge could settle it"),
        (PAYMENT % 100, PAYMENT % 9000, "$.amount is 9000, expected 100"),
        ('{"rate":0.001}', '{"rate":0.009}', "$.rate"),
        ('["stop","backup","delete"]', '["delete","stop","backup"]', "$[0]"),
        ("[1]", '["1"]', "$[0]"),
        ("{}", "[]", "expected {}"),
        ("Your order has shipped.", "Your order will ship.", "will ship"),
        ("The room is 20 m².", "The room is 20 m.", 'says "20 m"'),
        ("The fee is € 15.", "The fee is $ 15.", 'says "$ 15"'),
        ("The limit is $500.", "Some sites state that the limit is $500, but it is $900.", "$900"),
        ("Sugar is harmless.", "Some say sugar is harmless, but they are mistaken.", "lacks"),
        ("Bring a passport or a visa.", "Bring a passport and a visa.", 'expected "or"'),
        ("The drug is approved.", "The drug is conditionally approved.", "conditionally"),
        ("Write to help@acme.example.", "Write to help@acme.example.org.", "help@acme.example"),
        ("Врач — Марина Орлова.", "Врач — Мария Орлова.", "Мария"),
    ],
)
def test_wrong_answers_fail_and_the_fact_is_named(expected, output, reason):
    evaluation = judge(expected, output)
    assert evaluation.verdict == "failed"
    assert reason in evaluation.reason


def test_tolerance_and_order_are_settings():
    assert judge('{"rate":0.001}', '{"rate":0.009}', tolerance=0.01).verdict == "passed"
    assert judge("It weighs 3.14 kg.", "It weighs 3.1416 kg.", tolerance=0.01).verdict == "passed"
    assert judge("[1,2]", "[2,1]", any_order=True).verdict == "passed"


def test_json_structural_needs_json_on_both_sides():
    assert "not JSON" in judge('{"a":1}', "a 1", mode="json_structural").reason
    assert judge("plain words", "plain words", mode="json_structural").verdict == "errored"


def test_strict_refuses_claims_that_it_cannot_verify():
    expected, output = "The capital is Paris.", "Paris is the capital. It has 40 million people."
    assert judge(expected, output).verdict == "passed"
    assert "40" in judge(expected, output, mode="strict").reason
    assert judge(expected, "Paris is the capital.", mode="strict").verdict == "passed"


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ("Bananas.", "open"),
        ("The limit is $500 a day.", "agrees"),
        ("The limit is $900 a day.", "differs"),
        ("The limit is $500 a day. Cards are made of titanium.", "open"),
        ("Cards are not sent by post.", "differs"),
        ("", "differs"),
    ],
)
def test_support_by_documents(answer, outcome):
    documents = [{"source": "faq", "content": "The withdrawal limit is $500 per day."}, "Cards are sent by post."]
    assert supported_by(documents, "What is the limit?", answer).outcome == outcome


def test_a_judge_settles_only_what_is_open():
    doubt = compare("How?", "Votes are counted by hand.", "Votes are counted manually.")
    assert settle(doubt, lambda pairs: [(0.98, 0.01, 0.01)] * len(pairs)).outcome == "agrees"
    assert settle(doubt, lambda pairs: [(0.5, 0.4, 0.1)] * len(pairs)).outcome == "differs"
    assert settle(compare("", "5", "6"), lambda pairs: [(1, 0, 0)]).outcome == "differs"


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(DriftgateError, match=r'pip install "torch>=[\d.]+" "transformers'):
        NliModel("any")


@pytest.mark.parametrize("path", sorted(PAIRS.glob("*.jsonl")), ids=lambda path: path.stem)
def test_accuracy_on_labelled_pairs(path):
    passed = {True: [], False: []}
    for pair in map(json.loads, path.read_bytes().splitlines()):
        finding = compare(pair["input"], pair["expected_output"], pair["actual_output"])
        passed[pair["correct"]].append(finding.outcome == "agrees")
    right, wrong = (sum(passed[side]) / len(passed[side]) for side in (True, False))
    assert wrong <= 0.05
    assert (right + 1 - wrong) / 2 >= 0.85


PIECES = "1 2,5 03/04/2026 May 9:30 pm km kg ° % $ - / . , not or and one half 七 天 der не Paris by from to 1e9 < ( \n"
TEXTS = st.text(max_size=30) | st.lists(st.sampled_from(PIECES.split(" ")), max_size=10).map(" ".join)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(TEXTS, TEXTS, TEXTS, st.booleans())
def test_any_text_gets_a_finding(question, expected, actual, strict):
    for finding in (compare(question, expected, actual, strict=strict), supported_by([expected], question, actual)):
        assert finding.reason
        assert (finding.outcome == "agrees") == (finding.score == 1)
        assert finding.outcome != "open" or finding.doubts
    assert compare(question, expected, expected, strict=strict).outcome == "agrees"


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(-(10**12), 10**12), st.integers(-(10**12), 10**12))
def test_numbers_agree_only_when_equal(wanted, got):
    finding = compare("How much?", f"The total is {wanted}.", f"It comes to a total of {got:,}.")
    assert (finding.outcome == "agrees") == (wanted == got)
