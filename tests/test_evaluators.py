import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import driftgate

# A second case keeps a run in which the first one errors from measuring nothing.
STEADY = {"input": "q", "output": "x", "evaluators": [{"equals": "x"}]}


def judge(evaluator, output, expected=None, **case):
    cases = [{"input": "q", "output": output, "expected": expected, "evaluators": [evaluator]} | case, STEADY]
    (evaluation,) = driftgate.test({"cases": cases}).results[0].evaluations
    return evaluation


SCHEMA = {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}, "to": {"format": "email"}}}


@pytest.mark.parametrize(
    ("evaluator", "output", "expected"),
    [
        *(("equals", value, value) for value in (False, 0, "", [], {})),
        ("equals", "Paris\n", "Paris"),
        ("equals", "cafe\u0301", "café"),
        ("equals", 42, "42"),
        ("equals", True, "TRUE"),
        ("equals", "True\n", True),
        ("contains", "a 30\u2011day \u201cre\xadfund\u201d", '30-day "refund"'),
        ({"regex_match": "(?m)^café au$"}, "cafe\u0301\xa0au\r\nlait", None),
        ("equals", {"a": 1, "b": 2}, '{"b": 2, "a": 1.0}'),
        ({"equals": {"ignore_case": True}}, "STRASSE", "straße"),
        ("contains", "a b c", ["a", "c"]),
        ({"contains": 'say "hi"'}, {"text": 'I say "hi"'}, None),
        ({"not_contains": ["x", "y"]}, "abc", None),
        ({"regex_match": r"^\d{3}-\p{Lu}$"}, "123-É", None),
        ({"length_check": {"min": 2, "max": 2, "unit": "words"}}, "two words", None),
        ("json_valid", "false", None),
        ({"json_valid": {"allow_fence": True}}, '```json\n{"a": 1}\n```', None),
        ({"json_schema": SCHEMA}, '{"n": 1}', None),
        ({"json_match": {"extra_keys": True, "tolerance": 0.1}}, '{"a": 0.8, "b": 2}', {"a": 0.7}),
        ({"json_match": {"extra_keys": True, "any_order": True}}, [{"a": 1, "b": 2}, {"a": 1}], [{"a": 1}, {"b": 2}]),
    ],
)
def test_passes(evaluator, output, expected):
    evaluation = judge(evaluator, output, expected)
    assert (evaluation.verdict, evaluation.score) == ("passed", 1)


@pytest.mark.parametrize(
    ("evaluator", "output", "expected", "reason"),
    [
        ("equals", 0, False, "expected false, got 0"),
        ("equals", "", [], "expected []"),
        ("equals", "1.1", "1.10", 'expected "1.10"'),
        ("equals", "paris", "Paris", "letter case only"),
        ("equals", "It costs 12000 in all", "It costs 1200 in all", 'after "It costs " expected "1200 in all"'),
        ({"equals": {"trim": False}}, "a ", "a", "expected"),
        ("contains", "a b", ["a", "c"], 'lacks "c"'),
        ({"not_contains": "as an AI"}, "As an\xa0AI, no.", None, 'contains "as an AI"'),
        ({"regex_match": "^a$"}, "ab", None, "does not match"),
        ({"length_check": {"max": 2}}, "abc", None, "3 characters, more than the maximum of 2"),
        ({"length_check": {"min": 1}}, "", None, "fewer than"),
        ("json_valid", '{"a": NaN}', None, "NaN"),
        ("json_valid", '{"a": 1', None, "not JSON"),
        ("json_valid", "```json\n1\n```", None, "code fence"),
        ({"json_schema": SCHEMA}, {"n": "1"}, None, "$.n: "),
        ({"json_schema": SCHEMA}, {"n": 1, "to": "nobody"}, None, "$.to: "),
        (
            "json_match",
            {"a": [1, True], "c": 0},
            {"a": [1, 1], "b": 0},
            "$.a[1] is true, expected 1; $.b is missing; $.c is not",
        ),
        ("json_match", ["b", "a"], ["a", "b"], "$[0]"),
        ("json_match", {}, [], "expected []"),
        ({"json_match": {"any_order": True}}, [1, 2, 2], [1, 1, 2], "$ lacks 1"),
    ],
)
def test_fails_and_says_why(evaluator, output, expected, reason):
    evaluation = judge(evaluator, output, expected)
    assert evaluation.verdict == "failed"
    assert reason in evaluation.reason


@pytest.mark.parametrize(
    ("evaluator", "output", "expected", "reason"),
    [
        ("contains", "anything", "", "every answer contains"),
        ({"not_contains": {"value": "x", "in": "context"}}, "a", None, "no context"),
        ("json_match", "{}", "{broken", "expected value is not JSON"),
        ({"regex_match": "^(a|aa)+$"}, "a" * 80 + "!", None, "took more than"),
    ],
)
def test_what_cannot_be_judged_is_an_error(evaluator, output, expected, reason):
    evaluation = judge(evaluator, output, expected)
    assert (evaluation.verdict, evaluation.score) == ("errored", None)
    assert reason in evaluation.reason


def test_a_schema_in_a_file(write):
    write("schema.json", SCHEMA)
    assert [judge({"json_schema": "schema.json"}, output).verdict for output in ({"n": 1}, {})] == ["passed", "failed"]


def test_returned_context_wins_over_the_cases():
    contract = {
        "evaluators": [{"contains": {"value": "policy", "in": "context"}}],
        "cases": [{"input": "q", "context": "policy"}],
    }
    assert driftgate.test(contract, backend=lambda text: "a").passed
    assert not driftgate.test(contract, backend=lambda text: driftgate.Answer("a", context=[])).passed


@pytest.mark.parametrize(
    ("body", "verdict", "score"),
    [
        ("return answer == expected", "passed", 1),
        ("return 0.25", "failed", 0.25),
        ("return driftgate.Grade(True, 'close', 0.75)", "passed", 0.75),
        ("return {'passed': False, 'reason': 'no'}", "failed", 0),
        ("assert answer == 'other'", "failed", 0),
        ("return float('nan')", "errored", None),
        ("return {'passed': True, 'score': float('nan')}", "errored", None),
        ("return 7", "errored", None),
        ("return 'false'", "errored", None),
        ("return {'reason': 'ok'}", "errored", None),
        ("pass", "errored", None),
        ("raise SystemExit(0)", "errored", None),
    ],
)
@pytest.mark.parametrize("kind", ["def", "async def"])
def test_python_checks(write, kind, body, verdict, score):
    write("checks.py", f"import driftgate\n{kind} check(answer, expected):\n    {body}")
    evaluation = judge({"python": "checks:check"}, "a", "a")
    assert (evaluation.verdict, evaluation.score) == (verdict, score)


def test_a_python_check_that_cannot_be_called_is_found_before_any_call(write):
    write("checks.py", "def check(output, expectd): ...")
    asked = []
    with pytest.raises(driftgate.InvalidInput, match="did you mean 'expected'"):
        driftgate.test({"evaluators": [{"python": "checks:check"}], "cases": [{"input": "q"}]}, backend=asked.append)
    assert not asked


JSON = st.recursive(
    st.booleans() | st.integers(-3, 3) | st.text("ab", max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab", max_size=1), inner, max_size=3),
    max_leaves=6,
)


@given(JSON, JSON)
def test_json_match_is_equality_of_canonical_text(left, right):
    left_text, right_text = (json.dumps(value, sort_keys=True) for value in (left, right))
    assert judge("json_match", left_text, left_text).verdict == "passed"
    assert (judge("json_match", left_text, right_text).verdict == "passed") == (left_text == right_text)


def test_what_only_looks_like_an_answer_fails():
    assert judge({"length_check": {"min": 1}}, " \n").verdict == "failed"
    assert judge({"not_contains": "e-mail"}, "e\u2011ma\u200bil").verdict == "failed"
    assert judge("equals", '{"a": 1, "a": 2}', {"a": 2}).verdict == "failed"
    with pytest.raises(driftgate.InvalidInput, match="'required' checks nothing"):
        judge({"json_schema": {"type": "array", "required": ["a"]}}, "[{}]")


def test_a_pattern_sees_each_document_as_it_is_written():
    search = {"regex_match": {"pattern": '^say "hi"$', "in": "context"}}
    assert judge(search, "x", context=["other", {"text": 'say "hi"'}]).verdict == "passed"
