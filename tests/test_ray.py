"""On a real cluster of two nodes. Workers write what they see to files outside the project."""

import json
import os
import re
import signal
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
from builders import chat_reply, echo_cases, echo_contract, stored_bytes
from equality import CLASSIFIER, fuzzed_contract, timeless
from ray_cluster import two_nodes

import driftgate

sys.path.insert(0, str(Path(__file__).parent / "agents"))
from agent_kit import TEXT, Api, tool, trace

# One process, and so one cluster, for all of them.
pytestmark = pytest.mark.xdist_group("ray")

NODE_KEY, OWN_KEY = "node-key-7f3a9c51e2", "own-key-b81d44f0aa"
PYTHON = {"provider": "python", "function": "app:answer"}
NOTES = """
import json, os, sys

def note(kind, value=None):
    node = sys.modules["ray"].get_runtime_context().get_node_id() if "ray" in sys.modules else None
    with open(NOTES_FILE, "a") as file:
        file.write(json.dumps({"kind": kind, "value": value, "pid": os.getpid(), "node": node}) + "\\n")
"""


@pytest.fixture(scope="module")
def nodes():
    with two_nodes(NODE_API_KEY=NODE_KEY) as cluster:
        yield cluster


@pytest.fixture
def ray(nodes, folder):
    os.environ.update(nodes.variables)
    return "--ray", nodes.address


@pytest.fixture
def one_worker(ray):
    """Starting a worker is most of what a test costs."""
    return *ray, "--workers", 1


@pytest.fixture
def notes(write, tmp_path_factory):
    path = tmp_path_factory.mktemp("notes") / "notes.jsonl"
    path.touch()
    write("notes.py", NOTES.replace("NOTES_FILE", repr(str(path))))
    return lambda kind: [note for note in map(json.loads, path.read_text().split("\n")[:-1]) if note["kind"] == kind]


def logged(nodes):
    return b"".join(path.read_bytes() for path in nodes.folder.rglob("*") if path.is_file())


def test_fuzzing_on_two_nodes_gives_the_local_record(cli, write, ray, notes):
    counted = """
from notes import note
note("loaded")
plain = classify

def classify(text, labels):
    note("began")
    try:
        return plain(text, labels)
    finally:
        note("ended")
"""
    write("classifier.py", CLASSIFIER + counted)
    write("c.json", fuzzed_contract(12))
    there = cli("test", "--all", "c.json", *ray, "-f", "json")
    loads, calls = notes("loaded"), notes("began")
    assert len({load["node"] for load in loads}) == len(loads) == len({call["node"] for call in calls}) == 2
    assert len(calls) == there.json["provenance"]["calls"]["asked"]
    here = cli("test", "--all", "c.json", "-f", "json")
    assert (there.code, timeless(there.json)) == (1, timeless(here.json))
    assert any(pair.get("shrunk") for pair in there.json["properties"]["pairs"])


def test_retries_deadlines_conversations_and_checks_are_as_local_ones(cli, write, one_worker, notes):
    write(
        "app.py",
        """
        import time
        import driftgate
        from notes import note

        class Busy(driftgate.BackendError):
            def __init__(self):
                super().__init__("busy", retry=True)

        def answer(text, history):
            if text == "busy":
                raise Busy()
            time.sleep(30 * (text == "slow"))
            return driftgate.Answer(f"{text} {len(history)}", context=["page"], usage={"cost_usd": 0.5})

        def short(output):
            note("checked")
            return len(output) < 9
        """,
    )
    write("schema.json", {"type": "string"})
    cases = [
        *({"input": text} for text in ("busy", "slow", "fine é", "much too long")),
        {"input": "json", "evaluators": [{"json_schema": {"schema": {"type": "object"}}}]},
        {"turns": [{"user": "one"}, {"user": "two", "evaluators": [{"equals": "two 2"}]}]},
    ]
    backend = PYTHON | {"timeout_s": 2, "max_retries": 2, "retry_backoff_s": 0}
    write("c.json", {"backend": backend, "evaluators": [{"python": "app:short"}], "cases": cases})
    runs = [cli.start("test", "c.json", "--repeats", 2, "-f", "json", *more) for more in (one_worker, ())]
    there, here = (cli.finish(run).json for run in runs)
    assert timeless(there) == timeless(here)
    assert there["metrics"]["counts"]["errors_by_kind"] == {"backend_error": 2, "timeout": 2}
    assert there["provenance"]["calls"]["retries"] == 4
    assert sum(bool(note["node"]) for note in notes("checked")) == 10


def test_a_local_judge_is_loaded_on_the_workers(cli, write, one_worker, notes):
    # Stand-ins for the two libraries, which only the workers' copy of the project has on its path.
    write("torch.py", "")
    write("transformers.py", "")
    write(
        "app.py",
        """
        from driftgate.backends import judges
        from notes import note

        judges.NliModel = lambda name: note("judge") or (lambda pairs: [(0.99, 0.01, 0.0)] * len(pairs))

        def answer(text):
            return "Nobody can buy anything there at the weekend."
        """,
    )
    cases = [{"input": f"q{n}", "expected": "The shop is shut on Sundays."} for n in range(4)]
    judge = {"provider": "nli", "model": "m", "cache": False}
    write("c.json", {"backend": PYTHON, "judge": judge, "evaluators": ["factuality"], "cases": cases})
    done = cli("test", "c.json", *one_worker, "-f", "json")
    assert (done.code, [case["evaluations"][0]["judge"] for case in done.json["results"]]) == (0, ["nli/m"] * 4)
    assert [bool(note["node"]) for note in notes("judge")] == [True]


def test_code_travels_but_secrets_and_state_do_not(cli, write, folder, nodes, one_worker, notes):
    write("driftgate.yaml", "contracts: contracts/c.json")
    for name in (".env", "contracts/.env.local", ".driftgate/old"):
        write(name, f"NAMED_TOKEN={OWN_KEY}\nUNNAMED=not-for-workers\n")
    write(
        "app.py",
        """
        import os, pathlib
        from notes import note

        def answer(text):
            note("sees", [sorted(map(str, pathlib.Path().rglob("*.*"))), os.environ.get("UNNAMED"), __file__])
            print("printed", os.environ[text])
            os.system(f"echo child ${text}")
            return os.environ[text]
        """,
    )
    cases = [{"input": "NAMED_TOKEN"}, {"input": "NODE_API_KEY"}]
    write("contracts/c.json", {"backend": PYTHON, "evaluators": [{"not_contains": "-key-"}], "cases": cases})
    done = cli("run", *one_worker, "--worker-env", "NAMED_TOKEN", "--cache", "-f", "json")
    results = done.json["runs"][0]["results"]
    assert [(case["verdict"], case["output"]) for case in results] == [("failed", "[REDACTED]")] * 2
    files, unnamed, module = notes("sees")[0]["value"]
    assert [file for file in files if not file.endswith(".pyc")] == [
        *("app.py", "contracts/c.json", "driftgate.yaml", "notes.py")
    ]
    assert (unnamed, Path(module).is_relative_to(nodes.folder)) == (None, True)
    assert "printed [REDACTED]" in done.err and "child [REDACTED]" in done.err
    (folder / ".driftgate/old").unlink()
    everything = (done.out + done.err).encode() + stored_bytes(folder) + logged(nodes)
    assert [key for key in (OWN_KEY, NODE_KEY, "not-for-workers") if key.encode() in everything] == []


def test_a_model_and_its_judge_share_one_limit_on_calls_and_cost(cli, write, serve, nodes, ray):
    in_flight, peak = set(), []

    def respond(seen):
        in_flight.add(id(seen))
        peak.append(len(in_flight))
        time.sleep(0.03)
        in_flight.discard(id(seen))
        is_judge = seen.body["model"] == "judge"
        return chat_reply(
            json.dumps({"reason": "fine", "pass": True}) if is_judge else seen.body["messages"][0]["content"]
        )

    service = serve(respond)
    # A call costs 3 dollars, and sets aside 4.
    model = {"provider": "openai", "url": service.url, "max_tokens": 4, "price": {"input": 0, "output": 1_000_000}}
    write(".env", f"OPENAI_API_KEY={OWN_KEY}")
    write("prompt.txt", "Say {{ input }}")
    backend = model | {"model": "m", "prompt": {"file": "prompt.txt"}}
    more = {"judge": model | {"model": "judge", "attempts": 1}, "evaluators": [{"judge": "Polite"}]}
    write("c.json", echo_contract(backend, 20) | more)
    done = cli("test", "c.json", *ray, "--max-concurrency", 3, "--max-cost", 75)
    assert (done.code, "stopped before passing --max-cost 75: $72 is spent" in done.err) == (2, True)
    assert Counter(seen.body["model"] for seen in service.seen) == {"m": 20, "judge": 4}
    assert max(peak) <= 3
    assert {seen.headers["authorization"] for seen in service.seen} == {f"Bearer {OWN_KEY}"}
    assert OWN_KEY.encode() not in logged(nodes)
    done = cli("test", "c.json", "--resume", "-f", "json")
    assert (done.code, done.json["results"][7]["output"], len(service.seen)) == (0, "Say text 7", 40)


SLOW_ECHO = """
import os, signal, time
from notes import note

def answer(text):
    note("asked", text)
    if text == "deadly":
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.02)
    return text
"""


def test_a_killed_worker_loses_no_case_and_a_killed_driver_resumes(cli, write, folder, ray, notes, wait_until):
    write("app.py", SLOW_ECHO)
    write("c.json", echo_contract(PYTHON, 200))
    first = cli.start("test", "c.json", *ray, "--workers", 1)
    wait_until(lambda: len(notes("asked")) > 40)
    first.kill()
    cli.finish(first)
    (journal,) = folder.glob(".driftgate/runs/*.journal")
    kept, before = journal.read_bytes().count(b"\n"), {note["pid"] for note in notes("asked")}

    def asked_again():
        return [note for note in notes("asked") if note["pid"] not in before]

    second = cli.start("test", "c.json", *ray, "--resume", "-f", "json")
    wait_until(lambda: len(asked_again()) > 20)
    os.kill(asked_again()[-1]["pid"], signal.SIGKILL)
    done = cli.finish(second)
    assert (done.code, "A Ray worker died" in done.err, kept > 30) == (0, True, True)
    assert [case["output"] for case in done.json["results"]] == [case["input"] for case in echo_cases(200)]
    assert done.json["provenance"]["calls"] == {"asked": 200 - kept, "retries": 0, "resumed": kept, "cached": 0}
    assert len(asked_again()) <= 200 - kept + 4


def test_a_case_that_kills_its_workers_is_errored_alone(cli, write, one_worker, notes):
    write("app.py", SLOW_ECHO)
    contract = echo_contract(PYTHON, 6)
    contract["cases"][1]["input"] = "deadly"
    write("c.json", contract)
    done = cli("test", "c.json", *one_worker, "-f", "json")
    errors = [case["error"] and case["error"]["kind"] for case in done.json["results"]]
    assert (done.code, errors) == (1, [None, "worker_died", None, None, None, None])


def test_a_call_that_is_lost_with_its_worker_counts_towards_the_cost(cli, write, serve, ray, notes):
    def respond(seen):
        if len(service.seen) == 2:
            os.kill(notes("loaded")[0]["pid"], signal.SIGKILL)
        return chat_reply("text")

    service = serve(respond)
    write("app.py", "from notes import note\nnote('loaded')\ndef fine(output):\n    return True")
    model = {"provider": "openai", "url": service.url, "model": "m", "max_tokens": 3}
    priced = model | {"price": {"input": 0, "output": 1_000_000}}
    write("c.json", echo_contract(priced, 4) | {"evaluators": [{"python": "app:fine"}]})
    done = cli("test", "c.json", *ray, "--max-concurrency", 1, "--max-cost", 12)
    assert (done.code, "$12 is spent" in done.err, "3 answers are kept" in done.err) == (2, True, True)
    assert len(service.seen) == 4


def test_replays_run_on_workers(cli, write, one_worker, notes):
    api = Api()
    api.register([tool("find", q=TEXT)], prompts={"system": "Be brief."})
    api.add(*(trace(text) for text in ("boom", "misuse", "fine")))
    api.register([tool("find", q=TEXT)], prompts={"system": "Something else entirely."})
    write(
        "app.py",
        """
        import driftgate
        from notes import note

        @driftgate.tool
        def find(q):
            return "x"

        def run(question):
            note("ran")
            assert question != "boom", "no line"
            return find(7 if question == "misuse" else "q")
        """,
    )
    batches = [api.create_replay(agent_name="bot")["id"] for _ in range(2)]
    there, here = (
        cli("replay", "run", batch, "--agent-fn", "app:run", "-f", "json", *more)
        for batch, more in zip(batches, (one_worker, ()), strict=True)
    )
    outcomes = [[(t["status"], t["eval_verdict"], t["reason"]) for t in done.json["tasks"]] for done in (there, here)]
    assert (there.code, there.json["passed"], there.json["failed"], outcomes[0]) == (1, 1, 2, outcomes[1])
    assert [bool(note["node"]) for note in notes("ran")] == [True] * 3 + [False] * 3


def test_traces_are_scored_on_workers(cli, write, serve, one_worker):
    service = serve(lambda seen: chat_reply(json.dumps({"reason": "fine", "pass": True, "score": 0.9})))
    write(
        "driftgate.yaml",
        {"judge": {"provider": "openai", "url": service.url, "model": "m", "api_key_env": "NODE_API_KEY"}},
    )
    api = Api()
    api.register([tool("find", q=TEXT)])
    api.add(*(trace("Hello?", ("find", {"q": "x" if n % 3 else n}), answer=f"Done {n}.") for n in range(30)))
    api.add(trace(agent_name="other"))
    api.add_evaluator(template_id="tool_args_valid", agent_name="bot")
    api.add_evaluator(template_id="contains", config={"value": "1"}, agent_name="bot")
    api.add_evaluator(template_id="helpfulness", agent_name="other")
    done = cli("evaluators", "run", *one_worker, "-f", "json")
    tallies = {name: (tally["passed"], tally["failed"]) for name, tally in done.json["evaluators"].items()}
    assert (done.code, tallies) == (0, {"tool_args_valid": (20, 10), "contains": (12, 18), "helpfulness": (1, 0)})
    # Only the nodes have this variable, and only a worker could have sent it.
    assert service.seen[0].headers["authorization"] == f"Bearer {NODE_KEY}"
    assert api.run_evaluators()["traces_scored"] == 0


def test_local_starts_a_ray_that_stays_on_loopback_and_leaves_nothing(cli, write, notes):
    write(
        "script.py",
        """
        import driftgate

        def answer(text):
            import contextlib, ray, psutil
            from notes import note

            ends, commands = [], {}
            for process in psutil.Process(DRIVER).children(recursive=True):
                # Some of Ray's processes last only a moment.
                with contextlib.suppress(psutil.Error):
                    commands[process.pid] = " ".join(process.cmdline())
                    ends += [end for link in process.net_connections() for end in (link.laddr, link.raddr)]
            note("ray", [[end.ip for end in ends if end], commands])
            return text

        DRIVER = __import__("os").getpid()
        record = driftgate.test("c.json", backend=answer, ray="local", workers=1, num_cpus=0.5)
        print(record.status)
        """,
    )
    write("c.json", echo_contract(PYTHON, 1))
    cli.command = (sys.executable, "script.py")
    assert cli().out == "pass\n"
    addresses, processes = notes("ray")[0]["value"]
    assert {address.removeprefix("::ffff:") for address in addresses} == {"127.0.0.1"}
    assert not any("dashboard.py" in command for command in processes.values())
    assert not Path(re.search(r"--session_dir=(\S+)", " ".join(processes.values()))[1]).exists()
    states = [
        Path(f"/proc/{pid}/stat") for pid, command in processes.items() if re.search("raylet|gcs_server", command)
    ]
    assert states and not [state for state in states if state.exists() and " Z " not in state.read_text()]


def test_what_cannot_work_is_refused(cli, write, serve, ray, monkeypatch):
    write("c.json", echo_contract(PYTHON))
    done = cli("test", "c.json", *ray, "--num-gpus", 1)
    assert (done.code, "room for 0 workers of 1 CPU and 1 GPU each" in done.err) == (2, True)
    closed = serve(lambda seen: None)
    closed.shutdown()
    closed.server_close()
    for options, message in [
        ({"num_cpus": 2}, "add --ray"),
        ({"ray": "nonsense"}, "HOST:PORT"),
        ({"ray": f"127.0.0.1:{closed.server_port}"}, "no Ray cluster answers"),
        ({"ray": "local", "num_gpus": 1.5}, "whole numbers"),
        ({"ray": "local", "worker_env": ["KEY=value"]}, "KEY: give the name"),
    ]:
        with pytest.raises(driftgate.DriftgateError, match=message):
            driftgate.test("c.json", **options)
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(driftgate.DriftgateError, match=r'pip install "ray>=[\d.]+"$'):
        driftgate.test("c.json", ray="local")
