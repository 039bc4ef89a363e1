import asyncio
import email.utils
import json
import signal
import threading
import time
import urllib.request
from collections import Counter

import pytest
from builders import echo_contract
from harness import model_server

import driftgate


def echo(seen):
    return {"output": seen.body["input"]}


def http(service, **settings):
    return {"provider": "http", "url": service.url, "retry_backoff_s": 0.01} | settings


def in_turn(*replies):
    remaining = list(replies)
    return lambda seen: remaining.pop(0) if remaining else echo(seen)


def test_concurrency_is_bounded_and_a_slow_call_holds_up_no_other():
    running, peak, finished = set(), [], []
    rest_done = asyncio.Event()

    async def answer(text):
        running.add(text)
        peak.append(len(running))
        await (rest_done.wait() if text == "text 0" else asyncio.sleep(0.001))
        running.remove(text)
        finished.append(text)
        if len(finished) == 39:
            rest_done.set()
        return text

    record = driftgate.test(echo_contract(None, 40), backend=answer, max_concurrency=5)
    assert (record.passed, max(peak), finished[-1], record.results[0].case_id) == (True, 5, "text 0", "c0")


@pytest.mark.parametrize("fault", [(429, {}), (502, {}), (503, {}), (504, {}), None])
def test_passing_faults_are_retried(serve, fault):
    service = serve(in_turn(fault, fault))
    (case,) = driftgate.test(echo_contract(http(service, max_retries=2), 1)).results
    assert (case.verdict, case.attempts, len(service.seen)) == ("passed", 3, 3)


@pytest.mark.parametrize(
    ("fault", "retries", "kind"),
    [
        ((429, {}), 0, "unavailable"),
        ((500, {}), 3, "backend_error"),
        ((302, {}, {"Location": "/"}), 3, "backend_error"),
        ((200, b"<html>"), 3, "invalid_response"),
    ],
)
def test_other_faults_and_zero_retries_mean_one_attempt(serve, fault, retries, kind):
    service = serve(in_turn(fault))
    record = driftgate.test(echo_contract(http(service, max_retries=retries), 2), max_concurrency=1)
    assert (record.results[0].error.kind, len(service.seen), record.exit_code) == (kind, 2, 1)


@pytest.mark.parametrize("header", ["seconds", "milliseconds", "date"])
def test_retry_after_is_honoured_and_is_not_counted_as_latency(serve, header):
    date = email.utils.formatdate(time.time() + 3, usegmt=True)
    headers = {
        "seconds": {"Retry-After": "1"},
        "milliseconds": {"retry-after-ms": "1000"},
        "date": {"Retry-After": date},
    }
    service = serve(in_turn((429, {}, headers[header])))
    started = time.monotonic()
    (case,) = driftgate.test(echo_contract(http(service, max_retries=1), 1)).results
    waited = service.seen[1].at - started
    assert waited >= 1
    assert case.latency_ms / 1000 < waited - 0.5


def test_a_long_wait_is_announced_and_can_be_interrupted(cli, write, serve):
    write("c.json", echo_contract(http(serve(in_turn((429, {}, {"Retry-After": "53"}))), max_retries=1), 1))
    process = cli.start("test", "c.json")
    assert process.stderr.readline().startswith(b"Waiting 5")
    process.send_signal(signal.SIGINT)
    assert cli.finish(process).code == 130


def test_the_deadline_covers_a_reply_that_trickles(serve):
    def trickle():
        for byte in b'{"output": "text 0"}':
            time.sleep(0.1)
            yield bytes([byte])

    service = serve(in_turn((200, trickle())))
    record = driftgate.test(echo_contract(http(service, timeout_s=1, max_retries=3), 2), max_concurrency=1)
    assert (record.results[0].error.kind, len(service.seen)) == ("timeout", 2)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((401, {}), "refuses the credentials"),
        ((403, {}), "refuses the credentials"),
        ((429, {"error": {"type": "insufficient_quota"}}), "quota"),
        ((429, {}, {"Retry-After": "3600"}), "wait 3,600 s"),
        ((429, {}), "slow down"),
    ],
)
def test_a_hopeless_run_stops_early(serve, reply, cause):
    service = serve(lambda seen: reply)
    with pytest.raises(driftgate.RunStopped, match=cause):
        driftgate.test(echo_contract(http(service, max_retries=3), 200))
    assert len(service.seen) < 30


def test_a_few_forbidden_inputs_do_not_stop_the_run(serve):
    release = threading.Event()

    def respond(seen):
        number = int(seen.body["case_id"][1:])
        if number == 0:
            release.wait(0.5)
        return (403, {}) if 1 <= number <= 8 else echo(seen)

    assert driftgate.test(echo_contract(http(serve(respond)), 20), max_concurrency=2).metrics.counts.errored == 8


def test_spent_quota_keeps_what_was_paid_for(serve):
    credit = [10]

    def respond(seen):
        credit[0] -= 1
        return echo(seen) if credit[0] >= 0 else (429, {"error": {"code": "insufficient_quota"}})

    contract = echo_contract(http(serve(respond)), 11)
    with pytest.raises(driftgate.RunStopped):
        driftgate.test(contract, max_concurrency=1)
    credit[0] = 1
    assert driftgate.test(contract, resume=True).provenance.calls.resumed == 10


def test_a_rate_limit_costs_no_case(serve):
    window, lock = {"opens": 0.0, "left": 0}, threading.Lock()

    def respond(seen):
        with lock:
            if time.monotonic() >= window["opens"]:
                window.update(opens=time.monotonic() + 0.1, left=5)
            window["left"] -= 1
            return echo(seen) if window["left"] >= 0 else (429, {}, {"retry-after-ms": "100"})

    assert driftgate.test(echo_contract(http(serve(respond), max_retries=6), 100), max_concurrency=32).passed


def stats(url):
    with urllib.request.urlopen(f"{url}/stats") as reply:
        return json.load(reply)


def test_an_overloaded_model_answers_every_case_across_a_kill(cli, write, wait_until):
    with model_server("--capacity", "8", "--failure-rate", "0.05", "--latency-ms", "20") as url:
        write("c.json", echo_contract({"provider": "openai", "url": f"{url}/v1", "model": "m"}, 500))
        process = cli.start("test", "c.json", "--max-concurrency", "64")
        wait_until(lambda: stats(url)["answered"] >= 250)
        process.kill()
        cli.finish(process)
        record = cli("test", "c.json", "--max-concurrency", "64", "--resume", "-f", "json").json
        assert record["metrics"]["counts"]["passed"] == 500
        assert stats(url)["answered"] <= 500 + 9
        assert stats(url)["throttled"] < 250


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
@pytest.mark.parametrize("command", ["test", "run"])
def test_a_stopped_run_resumes_without_paying_twice(cli, write, serve, folder, wait_until, stop, code, command):
    release = threading.Event()
    service = serve(lambda seen: echo(seen) if int(seen.body["case_id"][1:]) < 40 or release.wait(60) else None)
    write("c.json", echo_contract(http(service), 100))
    process = cli.start(command, "c.json")
    wait_until(lambda: len(service.seen) == 44)
    process.send_signal(stop)
    done = cli.finish(process)
    assert done.code == code
    assert ("40 answers are kept" in done.err) == (stop == signal.SIGINT)
    (journal,) = (folder / ".driftgate/runs").iterdir()
    journal.write_bytes(journal.read_bytes() + b'["half a li')
    release.set()
    assert cli(command, "c.json", "--resume").code == 0
    asked = Counter(seen.body["case_id"] for seen in service.seen)
    assert {case for case, count in asked.items() if count > 1} == {"c40", "c41", "c42", "c43"}
    assert {path.suffix for path in (folder / ".driftgate/runs").iterdir()} - {".baseline"} == {".json"}


def test_resuming_a_project_keeps_the_contracts_that_had_finished(cli, write, serve):
    first, second = serve(echo), serve(in_turn((402, {})))
    write("driftgate.yaml", "contracts: [a.json, b.json]")
    write("a.json", echo_contract(http(first), name="a"))
    write("b.json", echo_contract(http(second), name="b"))
    assert (cli("run").code, cli("run", "--resume").code, len(first.seen)) == (2, 0, 3)


def test_resume_takes_nothing_from_code_that_has_changed(cli, write):
    write("app.py", "import os\ndef answer(text):\n    return os._exit(9) if text == 'text 2' else text")
    write("c.json", echo_contract({"provider": "python", "function": "app:answer"}))
    assert cli("test", "c.json", "--max-concurrency", "1").code == 2
    write("app.py", "def answer(text):\n    return text if text == 'text 2' else 'broken'")
    assert cli("test", "c.json", "--resume").code == 1


def test_the_cache_is_off_by_default_and_keyed_on_the_whole_request(serve):
    service = serve(echo)

    def calls(backend=None, **options):
        before = len(service.seen)
        driftgate.test(echo_contract(http(service) | (backend or {}), 1), **{"cache": True} | options)
        return len(service.seen) - before

    assert [calls(), calls(), calls(cache=False), calls({"timeout_s": 9})] == [1, 0, 1, 0]
    assert [calls({"model": "other"}), calls({"url": f"{service.url}/v2"}), calls({"headers": {"X-Mode": "b"}})] == [
        1,
        1,
        1,
    ]
    case = {"id": "c0", "input": "text 0", "expected": "edited"}
    assert [calls(dataset=[case]), calls(dataset=[case | {"system_prompt": "Be brief."}])] == [0, 1]
    assert [calls({"model": "third"}, repeats=5), calls({"model": "third"}, repeats=5)] == [5, 0]


def test_errors_are_not_cached(serve):
    service = serve(in_turn((500, {}), {"output": None}))
    contract = echo_contract(http(service))
    assert [driftgate.test(contract, cache=True).metrics.counts.errored for _ in range(2)] == [2, 0]


@pytest.mark.parametrize("changed", ["app.py", "lib/helper.py", "prompt.txt", "data/faq.csv"])
def test_the_cache_notices_changed_code(cli, write, changed):
    for name in ("lib/helper.py", "prompt.txt", "data/faq.csv"):
        write(name, "# one")
    write("app.py", "def answer(text):\n    return text")
    write("c.json", echo_contract({"provider": "python", "function": "app:answer", "depends_on": ["data"]}))

    def cached():
        return cli("test", "c.json", "--cache", "-f", "json", "-o", "r.json").json["provenance"]["calls"]["cached"]

    assert [cached(), cached()] == [0, 3]
    write(changed, "def answer(text):\n    return text  # two")
    assert cached() == 0


def test_a_function_that_cannot_be_fingerprinted_is_not_cached():
    records = [
        driftgate.test(echo_contract(None), backend=lambda t, s=suffix: t + s, cache=True) for suffix in ("", "!")
    ]
    assert [record.passed for record in records] == [True, False]


def test_max_cost_counts_each_attempt_that_timed_out(serve):
    ended = threading.Event()
    service = serve(lambda seen: ended.wait(60) and None)
    backend = {"provider": "openai", "url": service.url, "model": "m", "max_tokens": 1}
    backend |= {"price": {"input": 0, "output": 1e6}, "timeout_s": 0.05, "max_retries": 5, "retry_backoff_s": 0}
    try:
        with pytest.raises(driftgate.DriftgateError, match=r"\$2 is spent"):
            driftgate.test(echo_contract(backend, 1), max_cost=2.5)
    finally:
        ended.set()


def test_answers_that_are_resumed_reach_the_cache(serve):
    service = serve(lambda seen: {"output": seen.body["input"], "usage": {"cost_usd": 1}})
    contract = echo_contract({"provider": "http", "url": service.url})
    with pytest.raises(driftgate.DriftgateError, match="max-cost"):
        driftgate.test(contract, max_cost=2)
    assert driftgate.test(contract, resume=True, cache=True).provenance.calls.resumed == 2
    assert (driftgate.test(contract, cache=True).provenance.calls.cached, len(service.seen)) == (3, 3)
