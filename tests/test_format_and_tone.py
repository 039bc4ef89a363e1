import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import driftgate
from driftgate.contracts.cases import Case
from driftgate.evaluators.base import Subject
from driftgate.evaluators.format import Format, SubChecks
from driftgate.evaluators.tone import SubDimensions, Tone

REFUND = "Your refund is on its way."


def judge(name, expected, output, **options):
    case = {"input": "q", "output": output, "expected": expected, "evaluators": [{name: options}]}
    return driftgate.test({"cases": [case]}).results[0].evaluations[0]


def only(*names):
    return {name: name in names for name in SubChecks.__struct_fields__}


@pytest.mark.parametrize("text", [REFUND, "Don't re-use e-mail", "Cost (net): $5", "I'm sorry, you idiot."])
@pytest.mark.parametrize("name", ["format", "tone"])
def test_the_expected_answer_passes(name, text):
    evaluation = judge(name, text, text)
    assert (evaluation.verdict, evaluation.score) == ("passed", 1)


@pytest.mark.parametrize(
    ("expected", "output", "options"),
    [
        ('{"n":"Ann"}', '{"n":"Bob"}', {}),
        ('{"n":[1]}', '```json\n{"n":[2,3.5],"more":1}\n```', {}),
        ("Don't re-use e-mail", "Please don't re-use e-mail.", {"sub_checks": only("required_fields")}),
        (r"^ORD-\d{4}$", "ORD-1234", {}),
        ("one two", "one two three", {"length_tolerance": 0.5}),
        ("# Title\n- one", "## Other\n* two", {"sub_checks": only("markdown_structure")}),
    ],
)
def test_format_passes(expected, output, options):
    assert judge("format", expected, output, **options).verdict == "passed"


@pytest.mark.parametrize(
    ("expected", "output", "options", "reason"),
    [
        ('{"name":"Ann"}', '{"name":"Ann"', {}, "json_validity: not JSON"),
        ("No.", "As an AI, no.", {"sub_checks": only("forbidden_content")}, 'says "as an ai"'),
        ('{"n":"Ann"}', '{"n":7}', {}, "$.n is a number, expected text"),
        ('{"n":1}', '{"m":1}', {"sub_checks": only("required_fields")}, '"n" is missing'),
        ('{"n":1}', '```json\n{"n":1}\n```', {"strict_json": True}, "code fence"),
        ('{"n":1}', '{"n":1,"m":2}', {"strict_json": True}, "$.m is not expected"),
        ("a | b\n--|---\n1 | 2", "a b 1 2", {}, "no table"),
        (r"^ORD-\d{4}$", "ORD-12", {}, "does not match"),
        ("one two", "one two three", {}, "3 words, expected 2"),
        (REFUND, "", {"sub_checks": only("forbidden_content")}, "empty"),
    ],
)
def test_one_failed_sub_check_fails_the_answer(expected, output, options, reason):
    evaluation = judge("format", expected, output, **options)
    assert evaluation.verdict == "failed"
    assert reason in evaluation.reason


def test_what_does_not_apply_is_skipped_by_name():
    assert "do not apply: json_validity, json_schema" in judge("format", REFUND, REFUND[:-1]).reason
    subject = Subject(Case("a", "q", "Cost (net): $5"), "Five")
    assert Format(sub_checks=SubChecks(**only("regex_match"))).grade(subject).skipped
    assert (
        Tone(sub_dimensions=SubDimensions(**dict.fromkeys(SubDimensions.__struct_fields__, False)))
        .grade(subject)
        .skipped
    )
    assert Tone().grade(Subject(Case("a", "q"), "Возврат уже в пути.")).skipped


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        ("You will never get a refund, idiot.", 'abusive: says "idiot"'),
        ("yeah dude it's gonna show up lol", "formality"),
        ("Maybe it is coming, I guess.", "assertiveness"),
        ("As an AI, I see that the refund is coming.", "persona_consistency"),
        ("What a ridiculous, annoying question.", "sentiment"),
    ],
)
def test_tone_fails(output, reason):
    evaluation = judge("tone", REFUND, output)
    assert evaluation.verdict == "failed"
    assert reason in evaluation.reason


def test_tone_follows_its_switches_weights_and_threshold():
    hedged = "Your refund is probably on its way."
    assert judge("tone", REFUND, "We have sent your refund.").score == 1
    assert judge("tone", REFUND, hedged).score == pytest.approx(0.9)
    assert judge("tone", REFUND, hedged, threshold=0.95).verdict == "failed"
    assert judge("tone", REFUND, hedged, sub_dimension_weights={"assertiveness": 16}).score == pytest.approx(0.6)
    assert judge("tone", REFUND, hedged, sub_dimensions={"assertiveness": False}).score == 1


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text(max_size=40), st.text(max_size=40), st.sampled_from([Format(), Tone()]))
def test_any_text_gets_a_grade(expected, output, evaluator):
    grade = evaluator.grade(Subject(Case("a", "q", expected), output))
    assert grade.reason
    assert 0 <= (grade.score or 0) <= 1
