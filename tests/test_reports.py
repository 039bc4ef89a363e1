import json
import os
import pty
import subprocess

import pytest
from builders import DECISION, chat_reply, echo_contract, stored_bytes
from hypothesis import given
from hypothesis import strategies as st

import driftgate

SECRET = "sk-live-4f9a8b7c6d5e4f3a2b1c"
MIXED = {
    "name": "mixed",
    "evaluators": ["equals"],
    "cases": [{"input": "q", "expected": "a", "output": output} for output in ("a", "b")],
}


def test_a_run_is_stored_shown_again_and_gated_again(cli, write, folder):
    write("c.json", MIXED)
    done = cli("test", "c.json", "-f", "json", "-o", "out/r.json")
    assert done.out == (folder / "out/r.json").read_text() == json.dumps(done.json, indent=2) + "\n"
    assert cli("report", done.json["run_id"][:-2], "-f", "json").json == done.json
    write("sorted.json", json.dumps(done.json, sort_keys=True).encode("utf-8-sig"))
    assert cli("report", "sorted.json").code == 1
    write("c.json", MIXED | {"requirements": {"min_pass_rate": 0.5}})
    assert cli("report", "out/r.json", "-c", "c.json").code == 0
    write("c.json", MIXED | {"evaluators": ["equals", "json_valid"], "requirements": {"min_pass_rate": 0.5}})
    assert "evaluators differ" in cli("report", "out/r.json", "-c", "c.json").err


@pytest.mark.parametrize(
    "edit",
    [
        lambda report: report.update(status="pass", exit_code=0),
        lambda report: report["results"][1].update(verdict="passed"),
        lambda report: report["results"].pop(),
        lambda report: report["metrics"].update(pass_rate=1),
        lambda report: report["checks"].pop(0),
        lambda report: report.update(format_version=99),
        lambda report: report.pop("results"),
    ],
)
def test_an_edited_report_is_refused(write, folder, edit):
    driftgate.save_report(driftgate.test(MIXED), "r.json")
    edit(report := json.loads((folder / "r.json").read_text()))
    with pytest.raises(driftgate.InvalidInput):
        driftgate.load_report(write("r.json", report))


@given(st.lists(st.text(st.characters(), max_size=8) | st.integers() | st.lists(st.booleans()), min_size=1, max_size=4))
def test_whatever_is_answered_is_stored_shown_and_read_back(outputs):
    record = driftgate.test(echo_contract(None, len(outputs)), backend=lambda text: outputs[int(text[5:])])
    driftgate.save_report(record, "r.json")
    assert [case.output for case in driftgate.load_report("r.json").results] == [case.output for case in record.results]
    assert "\x1b" not in driftgate.summary(record)


def test_hostile_text_stays_text_under_any_locale(cli, write):
    hostile = "\ud835 \x00 \x1b[2J \n::error::x ##[error] [bold]<thinking> 注文 🙂"
    write("c.json", MIXED | {"cases": [{"id": "\x1b]0;x\x07", "input": hostile, "expected": "a", "output": hostile}]})
    shown = cli("test", "c.json", env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})
    assert shown.code == 1
    assert r"\ud835 \x00 \x1b[2J \n::error::x ##\[error] [bold]<thinking> \u6ce8" in shown.out
    assert not set(shown.out) & set("\x00\x1b\x07")
    stored = cli("test", "c.json", "-f", "json", env={"PYTHONIOENCODING": "cp1252"}).json
    assert stored["results"][0]["output"] == hostile.replace("\ud835", "\\ud835")


def test_a_key_reaches_no_file_and_no_output(cli, write, serve, folder):
    def respond(seen):
        echoed = seen.headers["authorization"]
        return {
            "text 0": (400, {"error": {"message": f"{'x' * 275} {echoed}"}}),
            "text 1": chat_reply(f"{'y' * 38} {echoed}"),
            "text 2": chat_reply("text 2") | {"system_fingerprint": echoed},
        }[seen.body["messages"][-1]["content"]]

    backend = {
        "provider": "openai",
        "url": serve(respond).url + "?tenant=hidden-query",
        "model": "m",
        "api_key_env": "ODD",
    }
    contract = echo_contract(backend)
    contract["cases"][2]["metadata"] = {"nested": {"X-Api-Key": "other-secret"}, "max_tokens": 5}
    write("c.json", contract)
    done = cli("test", "c.json", "--cache", "-v", "-o", ".driftgate/r.json", env={"ODD": SECRET})
    everything = done.out + done.err + stored_bytes(folder).decode("latin-1")
    assert (done.code, "[REDACTED]" in done.out, '"max_tokens": 5' in everything) == (1, True, True)
    assert not any(secret in everything for secret in (SECRET[:9], "other-secret", "hidden-query"))


def test_a_check_for_a_leak_sees_the_leak_every_time(cli, write, folder):
    write("app.py", "import os\ndef answer(text):\n    return os.environ['STRIPE_KEY']")
    write(
        "c.json",
        echo_contract({"provider": "python", "function": "app:answer"}, evaluators=[{"not_contains": "sk-live"}]),
    )
    assert [cli("test", "c.json", "--cache", env={"STRIPE_KEY": SECRET}).code for _ in range(2)] == [1, 1]
    assert SECRET.encode() not in stored_bytes(folder)


def test_redaction_leaves_labels_alone(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "password-reset")
    decision = DECISION | {"options": ["password-reset", "b"]}
    record = driftgate.test(
        {"decision": decision, "backend": {"provider": "mock"}, "cases": [{"input": "x", "expected": "password-reset"}]}
    )
    assert driftgate.load_report(record.run_id).results[0].expected == "password-reset"


def test_a_terminal_gets_a_progress_bar_and_colour(cli, write):
    write("c.json", MIXED)
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [*cli.command, "test", "c.json"],
        stdout=theirs,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm", "NO_COLOR": ""},
    )
    shown = b""
    while b"not hold" not in shown:
        shown += os.read(ours, 65536)
    assert (process.wait(), b"2/2" in shown, b"\x1b[1;31mFAIL" in shown) == (1, True, True)
    os.close(ours)
    os.close(theirs)
