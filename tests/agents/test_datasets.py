"""Scores, evaluators, datasets and the Hub."""

import base64
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from agent_kit import PAIR, TEXT, Api, tool, trace
from stores import on_both_databases, store  # noqa: F401

from driftgate.agents.masking import Masker
from driftgate.errors import DriftgateError


def built(api, name="d", agent="bot", **options):
    api.create_dataset(name=name, training_target_agent=agent)
    return api.build_dataset(dataset_id=name, **options)


def test_scores_and_evaluators_through_the_commands(cli):
    api = Api()
    api.register([tool("find", q=TEXT)])
    api.add(trace("a", ("find", {"q": 1}), id="bad"), trace("b", ("find", {"q": "x"}), answer="007", id="good"))
    assert cli("eval", "push", "good", "--score", "q=7").code == 2
    assert cli("eval", "push", "good", "--score", "q=0.2").code == 0
    assert api.show_trace(trace_id="good")["eval_verdict"] == "drop"
    assert api.push_scores(trace_id="good", source="cli", scores=[{"name": "q", "score": 1}])["quality"] == "pass"
    assert cli("evaluators", "add", "--template", "contains", "--config", "value=007", "--agent", "bot").code == 0
    added = api.add_evaluator(template_id="tool_args_valid")
    assert added["category"] == "agentic"
    tallies = cli("evaluators", "run", "-f", "json").json["evaluators"]
    assert [(tally["passed"], tally["failed"]) for tally in tallies.values()] == [(1, 1), (1, 1)]
    assert api.run_evaluators()["traces_scored"] == 0
    api.add_evaluator(template_id="helpfulness_judge")
    done = cli("evaluators", "run")
    assert (done.code, "needs a chat model as judge" in done.err) == (2, True)
    api.remove_evaluator(evaluator_id=added["id"][:8])
    assert [each["name"] for each in api.list_evaluators(agent_name="bot")["evaluators"]] == ["helpfulness", "contains"]


@on_both_databases
def test_rows_come_repaired_and_all_that_is_left_out_is_counted():
    api = Api().load_support()
    version = built(api, agent="support-agent", manifest_id=PAIR["new_manifest_id"])
    rows = api.export_dataset(dataset_id="d")
    assert len(rows) + sum(version["left_out"].values()) == 30
    assert "search_help" in json.dumps([row["messages"] for row in rows])
    assert "search_faq" not in json.dumps(rows)
    more = api.build_dataset(dataset_id="d", manifest_id="v2", ignore_changes=["prompt"])
    assert more["row_count"] == version["row_count"] + 2
    api.prune_traces(older_than_days=0)
    assert api.export_dataset(dataset_id="d", version_id="v1") == rows


@on_both_databases
def test_test_cases_and_personal_data_stay_out():
    api = Api()
    api.add(trace("Mail ann@example.com", ("find", {"phone": 5551234567, "to": "Ann@example.com"})))
    api.add(trace("Broken", status="error"), trace("Twice", id="1"), trace("Twice", id="2"), trace("Held", id="3"))
    assert [case["input"] for case in api.cases_from_traces(agent_name="bot", which="failing")["cases"]] == ["Broken"]
    api.mark_test_cases(trace_ids=["3"])
    version = built(api)
    assert version["left_out"] == {"failing": 1, "duplicate": 1, "became_test_case": 1}
    assert version["masked"] == {"key": 0, "email": 2, "phone": 1}
    asked, call = api.export_dataset(dataset_id="d", shape="trl")[0]["messages"][1:3]
    assert asked["content"] == "Mail <EMAIL_1>"
    assert call["tool_calls"][0]["function"]["arguments"] == {"phone": "<PHONE_1>", "to": "<EMAIL_1>"}
    with pytest.raises(DriftgateError, match="no rows"):
        api.build_dataset(dataset_id="d", only_passing=True)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Call +44 20 7946 0958, (555) 123-4567 or 555.123.4567.", "Call <PHONE_1>, <PHONE_2> or <PHONE_2>."),
        ("my phone number is 5551234567", "my phone number is <PHONE_1>"),
        ('{"a": "x\\nbo@example.co.uk"}', '{"a": "x\\n<EMAIL_1>"}'),
        ("请发到bo@example.com谢谢", "请发到<EMAIL_1>谢谢"),
        ("use sk-proj-abcdef0123456789ABCD or password: hunter2222", "use <KEY_1> or password: <KEY_2>"),
        ("Order 1234567890 of 2026-03-02 10:00 cost 1,234.50 at 10.200.100.1000", None),
    ],
)
def test_masking(text, masked):
    assert Masker().text(text) == (masked or text)


def test_a_row_never_changes_sides():
    api = Api()
    api.add(*(trace(str(n)) for n in range(100)))
    assert 10 < built(api, validation_share=0.2)["splits"]["validation"] < 30
    before = api.export_dataset(dataset_id="d", split="validation")
    api.add(*(trace(str(n)) for n in range(100, 150)))
    api.build_dataset(dataset_id="d", validation_share=0.2)
    assert api.export_dataset(dataset_id="d", split="validation")[: len(before)] == before


def mixed_arguments():
    api = Api()
    api.register([tool("a", time={}), tool("b", q=TEXT)])
    api.add(trace("1", ("a", {"time": "noon"})), trace("2", ("a", {"time": 12}), ("b", {"q": "7"})), trace("null"))
    built(api)
    return api


def test_an_export_loads_back_equal_in_hugging_face_datasets(cli, folder):
    api, files = mixed_arguments(), {}
    for shape in ("openai", "trl"):
        for kind, suffix in (("json", "jsonl"), ("parquet", "parquet")):
            assert cli("datasets", "pull", "d", "-o", f"{shape}.{suffix}", "--shape", shape).code == 0
            files[f"{shape}.{suffix}"] = kind, shape
    load = (
        "import datasets, json;"
        f"print(json.dumps([list(datasets.load_dataset(k, data_files=f)['train']) for f, (k, _) in {files}.items()]))"
    )
    offline = {"HF_HOME": str(folder / "hf"), "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    loaded = json.loads(
        subprocess.run([sys.executable, "-c", load], env=offline, check=True, capture_output=True).stdout
    )
    assert loaded == [api.export_dataset(dataset_id="d", shape=shape) for _, shape in files.values()]


class Hub(BaseHTTPRequestHandler):
    def reply(self, status, body, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    def do_GET(self):
        hub, sha = self.server, "a" * 40
        if self.path.endswith("README.md"):
            self.reply(200, hub.files["README.md"], **{"ETag": '"1"', "X-Repo-Commit": sha})
        else:
            siblings = [{"rfilename": name} for name in hub.files]
            self.reply(200, {"id": "me/rows", "private": hub.private, "sha": sha, "siblings": siblings})

    do_HEAD = do_GET

    def do_POST(self):
        hub, body = self.server, self.rfile.read(int(self.headers["content-length"]))
        url = f"http://127.0.0.1:{hub.server_port}/datasets/me/rows"
        if self.path.endswith("/repos/create"):
            existed, asked = hub.private is not None, json.loads(body)
            hub.private = hub.private if existed else asked.get("private", asked.get("visibility") == "private")
            self.reply(409 if existed else 200, {"url": url})
        elif "/preupload/" in self.path:
            files = [
                {"path": f["path"], "uploadMode": "regular", "shouldIgnore": False} for f in json.loads(body)["files"]
            ]
            self.reply(200, {"files": files})
        elif "/commit/" in self.path:
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    hub.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            self.reply(200, {"commitUrl": f"{url}/commit/{'b' * 40}", "commitOid": "b" * 40})
        else:
            self.reply(200, {})

    def log_message(self, *arguments):
        pass


def test_a_push_is_private_and_refuses_a_public_repository(cli, folder):
    mixed_arguments()
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.private, hub.files = None, {}
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(folder / "hf"),
            "HF_TOKEN": "hf_test",
        }
        env |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1", "HF_HUB_OFFLINE": "0"}
        push = ("datasets", "push-to-hub", "d", "me/rows")
        done = cli(*push, env=env)
        assert (done.code, hub.private) == (0, True), done.err
        assert hub.files["data/train-00000-of-00001.parquet"].startswith(b"PAR1")
        hub.private = False
        done = cli(*push, "--split", "test", env=env)
        assert (done.code, "add --public" in done.err, len(hub.files)) == (2, True, 2)
        assert cli(*push, "--split", "test", "--public", env=env).code == 0
        assert all(f"data/{split}-*".encode() in hub.files["README.md"] for split in ("train", "test"))
        hub.shutdown()
