import json
import os

import pytest
from builders import DECISION, chat_reply, echo_cases, echo_contract
from equality import CLASSIFIER, fuzzed_contract, timeless
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import driftgate
from driftgate.cli.console import error_document
from driftgate.project.config import load_project
from driftgate.project.history import index_of
from driftgate.render.documents import Rendering

ECHO = {"provider": "python", "function": "builtins:str"}


def shards(contract, count, **options):
    return [driftgate.test(contract, shard=f"{index}/{count}", **options) for index in range(1, count + 1)]


def recorded(passes, **requirements):
    cases = [{"id": f"c{n}", "input": "q", "expected": "y", "output": "yn"[not ok]} for n, ok in enumerate(passes)]
    return {"name": "recorded", "evaluators": ["equals"], "cases": cases, "requirements": requirements}


def refusal(records):
    with pytest.raises(driftgate.DriftgateError) as raised:
        driftgate.merge(records)
    return str(raised.value)


@pytest.mark.parametrize(("mode", "count"), [("test", 1), ("test", 11), ("fuzz", 2), ("all", 4)])
def test_merged_shards_equal_one_run(write, mode, count):
    write("classifier.py", CLASSIFIER)
    path = write("c.json", fuzzed_contract(11))
    whole = driftgate.test(path, mode=mode, repeats=2)
    merged = driftgate.merge([shard.run_id for shard in reversed(shards(path, count, mode=mode, repeats=2))])
    # Each shard may shrink as many failures as the whole run would, and so asks more.
    ignored = ["calls"] * (mode != "test")
    assert timeless(merged, *ignored) == timeless(whole, *ignored)
    assert mode == "test" or sum(bool(p.shrunk) for p in merged.properties.pairs if p.property == "whitespace") == 3
    assert timeless(driftgate.load_report(merged.run_id)) == timeless(merged)


@settings(max_examples=20, suppress_health_check=list(HealthCheck))
@given(st.lists(st.booleans(), min_size=4, max_size=12), st.integers(1, 4), st.integers(0, 4), st.floats(0, 1))
def test_shards_that_all_exit_0_never_hide_a_failing_whole(passes, count, most_failed, rate):
    contract = recorded(passes, max_failed_cases=most_failed, min_pass_rate=rate, min_cases=4)
    parts, whole = shards(contract, count), driftgate.test(contract)
    assert timeless(driftgate.merge(parts)) == timeless(whole)
    assert "pass" not in {part.status for part in parts}
    assert whole.passed or not all(parts)
    assert all(parts) or not all(passes)


def test_a_matrix_from_the_command_line(cli, write):
    write("driftgate.yaml", "contracts: c.json")
    write("c.json", recorded([True, False, True, True], min_pass_rate=0.75))
    first, second = (cli("test", "c.json", "--shard", f"{n}/2", "-o", f"{n}.json", "-f", "json") for n in (1, 2))
    assert (first.code, first.json["status"], first.json["provenance"]["partial"]) == (0, "warn", True)
    assert (second.code, [case["case_id"] for case in second.json["results"]]) == (1, ["c1", "c3"])
    assert "only `driftgate merge` gives the verdict" in cli("report", "1.json", "-c", "c.json").out
    assert "cannot be a baseline" in cli("baseline", "pin", first.json["run_id"]).err
    done = cli("merge", "1.json", "-f", "json")
    assert (done.code, "shard 2 of 2 is missing" in done.json["error"]) == (2, True)
    done = cli("merge", "2.json", "1.json")
    assert (done.code, "3 of 4 cases passed" in done.out) == (0, True)
    assert cli("baseline", "pin").code == 0


def test_only_the_shards_of_one_run_are_merged(write, serve):
    write("classifier.py", CLASSIFIER)
    contract = fuzzed_contract(4) | {"backends": {"other": {"provider": "mock"}}}
    first, second = shards(contract, 2, mode="fuzz", dataset=contract["cases"])

    def with_other(contract=contract, **options):
        return refusal(
            [
                first,
                driftgate.test(contract, **{"mode": "fuzz", "shard": "2/2", "dataset": contract["cases"]} | options),
            ]
        )

    assert "shard 1 is given twice" in refusal([first, second, first])
    assert "not a shard's report" in with_other(shard=None)
    assert "another number of shards" in with_other(shard="2/3")
    assert "another contract" in with_other(contract | {"requirements": {"min_accuracy": 0}})
    assert "another dataset" in with_other(dataset=contract["cases"][::-1])
    assert "another backend" in with_other(backend="other")
    assert "another seed" in with_other(seed=1)
    assert "another command" in with_other(mode="all")
    assert "another number of repeats" in with_other(repeats=2)
    assert "another choice of properties" in with_other(properties=["typos"])
    write("classifier.py", CLASSIFIER + "# changed\n")
    assert "the code differ" in with_other()


def test_shards_with_other_tags_or_another_judge_are_refused(write, serve):
    service = serve(lambda seen: chat_reply(json.dumps({"reason": "fine", "pass": True})))
    cases = [{"input": "q", "output": f"a{n}", "tags": ["all", *["few"] * (n < 2)]} for n in range(3)]
    path, found = write("c.json", {"evaluators": [{"judge": "Polite"}], "cases": cases}), {}
    for model in ("old", "new"):
        write("driftgate.yaml", {"judge": {"provider": "openai", "url": service.url, "model": model}})
        found[model] = shards(path, 2, tags=["all"])
    assert "another backend or judge" in refusal([found["old"][0], found["new"][1]])
    assert "another choice of cases" in refusal([found["new"][0], shards(path, 2, tags=["few"])[1]])
    merged = driftgate.merge(found["new"])
    assert (merged.provenance.partial, merged.provenance.judges["openai/new"].asked) == (True, 3)


def test_a_report_that_was_changed_is_refused(folder):
    for index, shard in enumerate(shards(recorded([True] * 4), 2), 1):
        driftgate.save_report(shard, f"{index}.json")
    text = (folder / "2.json").read_text("utf-8")
    (folder / "2.json").write_text(text.replace('"c3"', '"c9"'), "utf-8")
    assert "do not add up" in refusal(["1.json", "2.json"])
    (folder / "2.json").write_text(text.replace('"status": "warn"', '"status": "pass"'), "utf-8")
    assert "changed after it was written" in refusal(["1.json", "2.json"])


def test_errors_are_weighed_over_all_cases():
    contract = echo_contract(ECHO, 2, requirements={"max_error_rate": 0.5})
    parts = shards(contract, 2, backend=lambda text: text if text == "text 0" else None)
    assert ([part.exit_code for part in parts], driftgate.merge(parts).exit_code) == ([0, 1], 0)
    assert "every case errored" in refusal(shards(contract, 2, backend=lambda text: None))


def test_a_gate_that_a_shard_cannot_measure_does_not_hold():
    cases = [{"input": label, "expected": label} for label in "ab"]
    gates = {"per_label": {"*": {"min_recall": 1}}}
    parts = shards(
        {"decision": DECISION | {"answers": "label"}, "backend": ECHO, "cases": cases, "requirements": gates}, 2
    )
    assert ([part.exit_code for part in parts], driftgate.merge(parts).status) == ([1, 1], "pass")


def test_a_finished_shard_leaves_the_journal_of_another(folder):
    def answer(text):
        if text == "text 2" and os.environ.get("SPENT"):
            raise driftgate.BackendError("no credit", cause="quota")
        return text

    contract, os.environ["SPENT"] = {"evaluators": ["equals"], "cases": echo_cases(6)}, "1"
    with pytest.raises(driftgate.DriftgateError):
        driftgate.test(contract, backend=answer, shard="1/2", max_concurrency=1)
    del os.environ["SPENT"]
    driftgate.test(contract, backend=answer, shard="2/2")
    assert driftgate.test(contract, backend=answer, shard="1/2", resume=True).provenance.calls.resumed == 1


@pytest.mark.parametrize("shard", ["0/2", "3/2", "1/0", "1", "a/b", "-1/2", "1/2/3", "", "1/10001", "1/4"])
def test_a_shard_that_cannot_be_is_refused(shard):
    with pytest.raises(driftgate.DriftgateError, match=r"K/N|more than the 3 cases"):
        driftgate.test(echo_contract(ECHO), shard=shard)


def test_what_a_run_writes_is_not_taken_for_a_prompt(write):
    write("prompts/support/system.md", "Be brief.")
    path, parts = write("c.json", echo_contract(ECHO, 4)), []
    for index, kind in enumerate(["json", "markdown", "junit", "html"], 1):
        # A shell makes the file before the command starts.
        write(f"prompt-shard-{index}.{kind}", "")
        parts.append(driftgate.test(path, shard=f"{index}/4"))
        write(f"prompt-shard-{index}.{kind}", b"".join(Rendering(parts[-1], False, False, "high", None).chunks(kind)))
        write("prompt-tests.log", str(index))
        write("prompts/again.html", b"".join(Rendering(parts[-1], False, False, "high", None).chunks("html")))
    assert driftgate.merge(parts).passed
    write("prompts/support/system.md", "# The PASS criteria")
    assert "the code differ" in refusal([*parts[:3], driftgate.test(path, shard="4/4")])


def test_the_merged_run_is_the_latest_in_the_history(write):
    write("driftgate.yaml", "contracts: c.json")
    merged = driftgate.merge(shards(write("c.json", recorded([True] * 4)), 2))
    assert index_of(load_project()).entries[0].run_id == merged.run_id


def test_a_shard_that_did_not_finish_is_named_with_its_cause(write):
    failed = write("2.json", error_document("the quota is spent", 2))
    assert "did not finish; run it again. It said: the quota is spent" in refusal([failed])
