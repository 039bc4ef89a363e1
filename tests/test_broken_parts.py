"""Each part broken in turn, under each command that gates: none may pass. Then a hostile machine."""

import json
import os
import resource
import subprocess

import pytest
from builders import DECISION, chat_reply, echo_contract

import driftgate
from driftgate.project.config import load_project
from driftgate.project.workspaces import workspace_of
from driftgate.workspace.manifests import RegisterManifest, register_manifest

SECRET = "sk-planted-0123456789abcdef"
RULING = json.dumps({"reason": "fine", "pass": True, "score": 1})
MANIFEST = {"agent_name": "bot", "prompts": {"system": "Be brief."}}
COMMANDS = {
    "run": ["run"],
    "test": ["test", "text.json"],
    "fuzz": ["fuzz", "text.json"],
    "compare": ["compare", "text.json"],
    "diff": ["diff", "before.json", "after.json"],
    "report": ["report", "before.json"],
    "check": ["check", "pick.json", "-d", "log.jsonl", "--baseline", "old.jsonl"],
    "regression-check": ["regression-check", "--agent-name", "bot", "--candidate", "agent.json"],
}
ASKING = ["run", "test", "fuzz", "compare"]
# A part, what it becomes (None: it is gone), and the commands that need it.
BREAKS = [
    ("app.py", f"def answer(text): raise ValueError('{SECRET}')", ASKING),
    ("app.py", "import sys; sys.exit(0)", ASKING),
    ("judge", (500, {"error": {"message": SECRET}}), ASKING),
    ("judge", chat_reply(f"Looks good to me, {SECRET}"), ASKING),
    ("cases.csv", "input,expected\n", ASKING),
    ("cases.csv", None, ASKING),
    ("selection", "nothing", ASKING),
    ("text.baseline.json", '{"baseline_version": 1, "cases": {', ["run"]),
    (".driftgate/store.db", "not a database" * 100, ["run", "regression-check"]),
    (".driftgate/store.db", None, ["run"]),
    ("agent.json", "", ["run", "regression-check"]),
    ("before.json", "{}", ["diff", "report"]),
    ("log.jsonl", "", ["check"]),
    ("old.jsonl", None, ["check"]),
]


@pytest.fixture
def judge(serve, write, monkeypatch):
    """A project in which every command passes."""
    monkeypatch.setenv("APP_TOKEN", SECRET)
    service = serve(lambda seen: service.reply)
    service.reply = chat_reply(RULING)
    backend = {"provider": "python", "function": "app:answer"}
    model = {"provider": "openai", "url": service.url, "model": "m", "max_retries": 0, "cache": False}
    write("app.py", "def answer(text): return 'yes'")
    write("cases.csv", "input,expected\nIs it on?,yes\n")
    checks = {"evaluators": ["equals", {"judge": "Polite"}], "properties": {"whitespace": {"max_flip_rate": 0}}}
    write("text.json", {"backend": backend, "backends": {"b": backend}, "dataset": "cases.csv"} | checks)
    write("driftgate.yaml", {"contracts": "text.json", "agents": {"bot": "agent.json"}, "judge": model})
    write("pick.json", {"decision": DECISION | {"answers": "label"}})
    for name in ("log.jsonl", "old.jsonl"):
        write(name, [{"decision": "pick", "selected": "a"}])
    for name in ("before.json", "after.json"):
        driftgate.save_report(driftgate.test(echo_contract(None), backend=str), name)
    write("agent.json", MANIFEST)
    workspace = workspace_of(load_project())
    workspace.call(register_manifest, RegisterManifest(manifest=MANIFEST))
    workspace.database.close()
    return service


def all_at_once(cli, names, *more):
    return [cli.finish(process) for process in [cli.start(*COMMANDS[name], *more) for name in names]]


def test_whole_and_all_at_once_every_command_passes(cli, judge):
    assert [done.code for done in all_at_once(cli, [*COMMANDS, "run"])] == [0] * (len(COMMANDS) + 1)
    assert len(cli("list", "-f", "json").out.split('"run_id"')) - 1 >= 6


@pytest.mark.parametrize(("part", "broken", "names"), BREAKS, ids=[f"{n}-{b[0]}" for n, b in enumerate(BREAKS)])
def test_a_broken_part_is_exit_2_and_leaks_nothing(cli, judge, write, folder, part, broken, names):
    if part == "judge":
        judge.reply = broken
    elif broken is None:
        (folder / part).unlink()
    elif part != "selection":
        write(part, broken)
    results = all_at_once(cli, names, *["--tag", broken] * (part == "selection"))
    assert [done.code for done in results] == [2] * len(names)
    written = [path.read_bytes() for path in (folder / ".driftgate").rglob("*") if path.is_file()]
    assert all(SECRET.encode() not in data for data in [*written, *(f"{d.out}{d.err}".encode() for d in results)])


def limited(cli, limit, size, *arguments):
    def apply():
        resource.setrlimit(limit, (size, size))

    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # With no bytecode written, the limit on files meets only the product's own.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    return cli.finish(subprocess.Popen([*cli.command, *arguments], preexec_fn=apply, env=environment, **streams))  # noqa: PLW1509


def test_a_full_disk_keeps_the_old_report_and_the_answers(cli, write, folder):
    write("app.py", "answer = str")
    write("c.json", echo_contract({"provider": "python", "function": "app:answer"}, 300))
    write("out.json", "the old report")
    done = limited(cli, resource.RLIMIT_FSIZE, 10_000, "test", "c.json", "-o", "out.json")
    assert (done.code, "File too large" in done.err) == (2, True)
    assert (folder / "out.json").read_text() == "the old report"
    assert cli("test", "c.json", "--resume", "-f", "json").json["provenance"]["calls"]["resumed"] > 50


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(30))


@pytest.mark.parametrize("text", [BOMB, "[" * 200_000, '{"a":' * 200_000], ids=["aliases", "lists", "objects"])
@pytest.mark.parametrize(
    "arguments",
    [
        ["validate", "x.yaml"],
        ["test", "c.json", "-d", "x.jsonl"],
        ["report", "x.json"],
        ["manifests", "register", "x.yaml"],
        ["traces", "import", "x.json"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_bomb_is_refused_within_a_gigabyte(cli, write, text, arguments):
    write("c.json", echo_contract({"provider": "mock", "default": "x"}))
    write(arguments[-1], text)
    done = limited(cli, resource.RLIMIT_DATA, 2**30, *arguments)
    assert (done.code, arguments[-1] in done.err) == (2, True)
