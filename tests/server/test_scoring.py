"""Stored evaluators, in the background."""

import threading

import pytest
from server_kit import judge_at, ruling, serving, workspace_in

from driftgate.errors import DriftgateError
from driftgate.server.scoring import ScoringLimits
from driftgate.workspace.backlog import is_sampled
from driftgate.workspace.spending import spent_today

# So that one ruling costs a dollar, and cannot cost more.
DOLLAR = {"price": {"input": 0, "output": 1000}, "max_tokens": 1000, "attempts": 1}
CONTAINS = {"template_id": "contains", "config": {"value": "Hello"}}


def send(served, count):
    traces = [{"id": f"t{n}", "agent_name": "bot", "user_input": "Hi", "final_output": "Hello"} for n in range(count)]
    return served.api("POST", "/traces/batch", traces)["trace_ids"]


def qualities(served):
    return served.api("GET", "/traces/stats")["by_quality"]


def is_idle(served):
    return "driftgate_traces_waiting_for_scores 0.0" in served.http.get(f"{served.url}/metrics").text


def test_a_sample_of_new_traces_is_scored(folder, wait_until):
    with serving(folder, limits=ScoringLimits(sample_rate=0.25)) as served:
        served.api("POST", "/evaluators", CONTAINS)
        sampled = sum(is_sampled(trace_id, 0.25) for trace_id in send(served, 200))
        wait_until(lambda: is_idle(served))
        assert (qualities(served), 35 < sampled < 65) == ({"pass": sampled, "unscored": 200 - sampled}, True)


def test_the_cap_holds_across_restarts_and_requests_and_scoring_carries_on(folder, serve, wait_until):
    answering = threading.Event()
    judge = serve(lambda seen: answering.wait(60) and ruling(0.9))
    with serving(folder, judge=judge_at(judge, **DOLLAR), limits=ScoringLimits(daily_usd=2.5)) as served:
        served.api("POST", "/evaluators", CONTAINS)
        served.api("POST", "/evaluators", {"template_id": "helpfulness"})
        send(served, 3)
        wait_until(lambda: judge.seen)
        send(served, 5)
        answering.set()
        wait_until(lambda: qualities(served) == {"pass": 2, "review": 3})
    with serving(folder, judge=judge_at(judge, **DOLLAR), limits=ScoringLimits(daily_usd=2.5)) as served:
        assert "$2.5 a day" in served.api("POST", "/evaluators/run", {"rescore": True}, 400)["detail"]
        served.api("POST", "/traces/t0/evaluate", {"evaluator": "relevance"}, 400)
    assert len(judge.seen) == 2
    with serving(folder, judge=judge_at(judge, **DOLLAR)) as served:
        wait_until(lambda: is_idle(served))
        assert (qualities(served), len(judge.seen)) == ({"pass": 5}, 5)
    with workspace_in(folder).database.read() as connection:
        assert spent_today(connection) == pytest.approx(5)


def test_a_missing_judge_is_never_a_pass_and_a_cap_needs_a_price(folder, serve, wait_until):
    with serving(folder) as served:
        served.api("POST", "/evaluators", CONTAINS)
        served.api("POST", "/evaluators", {"template_id": "helpfulness"})
        send(served, 1)
        wait_until(lambda: qualities(served) == {"review": 1})
        assert "needs a chat model" in served.api("GET", "/traces/t0")["eval_scores"][1]["reason"]
    unpriced = {"judge": judge_at(serve(None)), "limits": ScoringLimits(daily_usd=1)}
    with pytest.raises(DriftgateError, match="price of 'm' is not known"), serving(folder, **unpriced):
        pass


@pytest.mark.parametrize(("provider", "asked"), [("openai", 3), ("ollama", 5)])
def test_a_judge_of_unknown_price_is_capped_too(folder, serve, wait_until, provider, asked):
    long_reply = {"usage": {"prompt_tokens": 0, "completion_tokens": 60_000}}
    as_ollama = {"message": ruling(0.9)["choices"][0]["message"], "prompt_eval_count": 0, "eval_count": 60_000}
    judge = serve(lambda seen: ruling(0.9) | long_reply | as_ollama)
    with serving(folder, judge=judge_at(judge, provider=provider, max_tokens=60_000, attempts=1)) as served:
        served.api("POST", "/evaluators", {"template_id": "helpfulness"})
        send(served, 5)
        wait_until(lambda: "unscored" not in qualities(served))
        assert (qualities(served)["pass"], len(judge.seen)) == (asked, asked)


def test_a_trace_that_grows_is_scored_again(folder, wait_until):
    def span(name, parent, answer):
        attributes = {"openinference.span.kind": "AGENT", "output.value": answer}
        facts = {"trace_id": "t", "id": name, "parent_id": parent, "name": name, "started_at": 1, "ended_at": 2}
        return {"spans": [facts | {"attributes": attributes}]}

    with serving(folder) as served:
        served.api("POST", "/evaluators", CONTAINS)
        served.api("POST", "/spans", span("inner", "outer", "Thinking"))
        wait_until(lambda: qualities(served) == {"fail": 1})
        served.api("POST", "/spans", span("outer", None, "Hello"))
        wait_until(lambda: qualities(served) == {"pass": 1})
