import pytest
from builders import DECISION

import driftgate

SCORE = {"name": "pick", "type": "score", "levels": ["low", "high"]}
NOUL = {"name": "pick", "type": "noul"}


@pytest.fixture
def ask(serve):
    def ask(decision, answer, faults=(), **contract):
        faults = list(faults)
        reply = {
            "id": "r1",
            "model": "kev-2",
            "provider": "acme",
            "usage": {"cost": 0.5},
            "answers": {"pick": {"type": decision["type"]} | answer},
        }
        service = serve(lambda seen: faults.pop() if faults else reply)
        backend = {
            "provider": "systemone",
            "url": service.url,
            "model": "kev",
            "instructions": "Which?",
            "max_retries": 1,
            "retry_backoff_s": 0,
        }
        contract |= {"decision": decision, "backend": backend, "cases": [{"input": "x"}]}
        return driftgate.test(contract, mode="all" if "properties" in contract else "test"), service.seen[-1].body

    return ask


@pytest.mark.parametrize(
    ("decision", "answer", "criteria"),
    [
        (
            DECISION,
            {"choice": "a", "probabilities": {"b": 0.25, "a": 0.75}, "confidence": 0.1},
            {"criteria": {"a": None, "b": None}},
        ),
        (
            SCORE,
            {"probabilities": {"0": 0.75, "1": 0.25}, "legend": {"0": "low", "1": "high"}},
            {"criteria": ["low", "high"]},
        ),
        (NOUL, {"noul": 0.75}, {}),
    ],
)
def test_each_type_of_question(ask, decision, answer, criteria):
    record, body = ask(decision, answer, [(529, {})])
    question = {"type": decision["type"], "instructions": "Which?"} | criteria
    assert body == {"model": "kev", "state": "x", "questions": {"pick": question}}
    result = record.results[0].result
    assert (list(result.probabilities.values()), result.model, result.model_version) == ([0.75, 0.25], "kev", "kev-2")
    assert result.metadata == {"request_id": "r1", "upstream_provider": "acme", "usage": {"cost": 0.5}}
    assert (record.backend.model_version, record.backend.details["upstream_providers"]) == ("kev-2", ["acme"])


def test_a_noul_answer_is_the_positive_labels_in_any_order_and_spelling(ask):
    exact = {"max_tv_distance": 0}
    assert ask(NOUL, {"noul": 0.75}, properties={"option_order": exact, "label_format": exact})[0].passed


@pytest.mark.parametrize(
    ("decision", "answer"),
    [
        (DECISION, {"choice": "b", "probabilities": {"a": 0.75, "b": 0.25}}),
        (DECISION, {"type": "score", "probabilities": {"0": 1}}),
        (SCORE, {"probabilities": {"0": 0.5, "01": 0.5}}),
        (SCORE, {"probabilities": {"0": 0.5, "1": 0.5}, "legend": {"0": "high", "1": "low"}}),
        (NOUL, {"noul": 1.2}),
        (NOUL, {"noul": True}),
    ],
)
def test_anything_off_is_an_invalid_response(ask, decision, answer):
    with pytest.raises(driftgate.DriftgateError, match="invalid_response"):
        ask(decision, answer)
