"""Scores, evaluators, datasets and the Hub."""

import base64
import json
import random
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from agent_kit import PAIR, TEXT, Api, tool, trace
from stores import on_both_databases, store  # noqa: F401

from driftgate.agents import masking
from driftgate.agents.masking import Masker
from driftgate.errors import DriftgateError
from driftgate.redaction import Redactor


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


@pytest.mark.parametrize(
    ("template", "hidden"),
    [
        ("aws_secret_access_key = {} and", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"),
        ("SECRET_KEY={}\nDEBUG=1", "9f8a7b6c5d4e3f2a1b0c"),
        ("DB_PASSWORD={}", "correcthorse"),
        ("postgres://app:{}@db.example.com:5432/x", "S3cr@3tPw"),
        ("Authorization: Basic {}", "dXNlcjpwYXNzd29yZDEyMw=="),
        ("send bearer {} along", "abcdefghijklmnop1234"),
        ("password: {} please", "P@ssw0rd123!"),
        ("password: {}.", "Tr0ub4dor&3"),
        ("my api key is {}, thanks", "9f8a7b6c5d4e3f2a1b0c9d"),
        ("/x?access_token={}&page=2", "abc123def"),
        ("{{'client_secret': '{}', 'n': 1}}", "two words"),
        ('{{"private_key": "{}"}}', "0x4c08"),
        ('{{"body": "{{\\"password\\": \\"{}\\"}}"}}', "horse"),
        ('It said {{\\"password\\": \\"{}\\"}}', "horse"),
        ('{{"phones": ["{}"]}}', "4155550111"),
        ('{{"to": "{}"}}', "j\\u00fcrgen@m\\u00fcller.de"),
        ('Sent {{"to": "{}"}}', "j\\u00fcrgen@m\\u00fcller.de"),
        ("/x?e={}&n=1", "jane%40example.com"),
        ("ask '{}'", "o'brien@example.com"),
        *((f"{cue} {{}}.", "98765 43210") for cue in ("my phone is", "My number is", "reach us at", "Mobile no.")),
        *(("It is {}", number) for number in ("(02) 1234 5678", "(11) 91234-5678", "0044 20 7946 0958")),
        *((form, "aB3" * 10) for form in ("my key is {}", "/a?sig={}&b", "SHOP_KEY={}", '{{"key": "{}"}}')),
        *(("Try {}", start + "abc" * 10) for start in ("sk-", "r8_1", "pplx-1", "tvly-1", "lsv2_pt_1", "nvapi-1")),
        ("https://hooks.slack.com/services/{}", "T0000000/B0000000/" + "aB3" * 8),
        *((form, "4155550134") for form in ("contact_phone={}", "{{'customerPhone': {}}}", "Telephone: {}")),
        ("To={}&Body=Hi", "%2B14155550134"),
        ("CORP\\{}", "ann@example.com"),
        *(("It is {}.", number) for number in ("+1.4155550134", "+1.415 555 0134", "+1.415.555.0134")),
        ("call {} now", "+1-415-555-0137x12"),
        ("call {}--", "415–555–0136 ext. 9"),
    ],
)
def test_only_the_sensitive_part_is_masked(template, hidden):
    assert re.sub(r"<[A-Z]+_1>", "…", Masker().text(template.format(hidden))) == template.format("…")


def test_looking_for_cues_first_hides_no_less(monkeypatch):
    parts = r"""a@b.co a%40b.co a\u0040b.co sk- SG. ya29. eyJ AKIA ASIA AIza ABCDEFGH01234567 abcdefgh . + 1 555
        0123 ( ) - : = " //u:p Authorization Basic Bearer Phone FAX cell Tel Call Text Reach me
        API Key Secret passwd pwd Token is sig= Session="""
    rng, words = (
        random.Random(0),
        [*parts.split(), " ", " ", " ", "call me ", "5551234567", "-----BEGIN PRIVATE KEY-----"],
    )
    texts = ["".join(rng.choices(words, k=rng.randint(2, 6))) for _ in range(5000)]
    masked = list(map(Masker().text, texts))
    for name in ("_IN_PLACE_CUE", "_NAMED_CUE"):
        monkeypatch.setattr(masking, name, re.compile(""))
    monkeypatch.setattr(masking, "_SENSITIVE_CUES", [re.compile("")])
    assert list(map(Masker().text, texts)) == masked != texts


def test_what_a_tool_call_names_is_masked_wherever_its_conversation_repeats_it():
    api = Api()
    calls = ("log_in", {"phone": "415-555-0134", "password": "hunter2!x"}), ("text", {"to": 4155550134})
    api.add(trace("4155550134 and hunter2!x", *calls, answer="Sent to 4155550134, for order 41555501349."))
    assert built(api)["masked"] == {"key": 2, "email": 0, "phone": 4}
    (row,) = api.export_dataset(dataset_id="d")
    (case,) = api.cases_from_traces(agent_name="bot")["cases"]
    assert row["messages"][1]["content"] == case["input"] == "<PHONE_1> and <KEY_1>"
    assert row["messages"][-1]["content"] == case["expected"] == "Sent to <PHONE_1>, for order 41555501349."


def test_a_password_may_be_a_number():
    assert Masker().value({"password": 123456, "token": 7}) == {"password": "<KEY_1>", "token": 7}


def test_a_copy_of_a_test_case_stays_out_too():
    api = Api()
    api.add(trace(id="case"), trace(id="copy"), trace("Other", id="other"))
    api.mark_test_cases(trace_ids=["case"])
    assert built(api)["left_out"] == {"became_test_case": 2}


def test_ordinary_text_is_not_masked():
    for text in (
        "Your order number is 98765 43210",
        "Tell me about 12345678, my iPhone order 7654321",
        "At +37.7749295, the balance is +1234567.89.",
        "My phone 2026-03-02 order",
        "key: 0f8fad5b-d9cb-469f-a165-70867728950e",
    ):
        assert Masker().text(text) == text
    for text in ("Password: required. The secret is well-known", 'token = os.environ["T"]', '{"max_tokens":\n 5}'):
        assert Masker().text(text) == text


def test_tools_and_their_results_are_masked_alike(monkeypatch):
    api = Api()
    api.register([tool("log_in", password=TEXT | {"default": "horse"}, shop={"default": "q8Zr1xw7Lp"})])
    given = trace("Hi", ("log_in", {"password": "horse"}))
    given["llm_calls"][0]["tool_calls"][0]["result"] = '{"password": "horse"}'
    api.add(given)
    monkeypatch.setenv("SHOP_KEY", "q8Zr1xw7Lp")
    built(api)
    written = json.dumps(api.export_dataset(dataset_id="d"))
    assert (written.count("<KEY_1>"), "horse" in written, "q8Zr" in written) == (3, False, False)


@pytest.mark.parametrize(
    ("value", "is_kept"),
    [
        *((name, True) for name in ("customer_id", "customerAccountId", "tenant#2024-01-05", "app:cache:v2")),
        *((key, False) for key in ("9f8a7b6c5d4e3f2a", "sk-test-1234", "AbCdEfGhIjKlMnOp", "4F7K-9Q2M-X8ZP")),
    ],
)
def test_a_variable_called_key_is_a_secret_only_if_it_looks_like_one(value, is_kept, monkeypatch):
    monkeypatch.setenv("PARTITION_KEY", value)
    assert (Redactor().value({value: 1}) == {value: 1}) is is_kept


def turns(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


def later_turn(messages, **fields):
    return trace(llm_calls=[{"model_name": "m", "rendered_input": messages}], **fields)


def test_a_row_quotes_no_test_case_and_no_call_that_no_longer_fits():
    def after(name, **arguments):
        call = {"role": "assistant", "tool_calls": [{"id": "c", "name": name, "args": arguments}]}
        return later_turn([*turns("Do it"), call, {"role": "tool", "content": "ok"}, *turns("Thanks")])

    api = Api()
    api.register([tool("gone"), tool("pay", n={"maximum": 500}, note=TEXT)])
    api.add(trace("Window?", answer="60 days.", id="case", session_id="s"))
    api.add(
        later_turn(turns("Window?", "60 days.", "Thanks")), later_turn(turns("Window?", "60…", "Oh"), session_id="s")
    )
    api.add(after("gone"), after("pay", n=400), after("pay", note="x"), after("pay", n=4))
    api.mark_test_cases(trace_ids=["case"])
    version = built(api, manifest_id=api.register([tool("pay", n={"maximum": 100})]))
    assert version["left_out"] == {"became_test_case": 1, "quotes_test_case": 2, "quotes_invalid_call": 3}
    assert version["row_count"] == 1


def test_a_replayed_later_turn_keeps_its_history():
    api = Api()
    api.register(prompts={"system": "Be brief."})
    api.add(later_turn(turns("Cancel 7?", "Sure?", "yes")))
    target = api.register(prompts={"system": "Something else entirely."})
    (task,) = api.create_replay(agent_name="bot")["tasks"]
    bare = {"agent_name": "bot", "user_input": "yes", "final_output": "Cancelled."}
    api.submit_replay(task_id=task["id"], status="completed", trace=bare)
    for kind, key, length in (("sft", "messages", 4), ("dpo", "prompt", 3)):
        api.create_dataset(name=kind, training_target_agent="bot", dataset_type=kind)
        api.build_dataset(dataset_id=kind, manifest_id=target)
        (row,) = api.export_dataset(dataset_id=kind)
        assert row[key] == turns("Cancel 7?", "Sure?", "yes", "Cancelled.")[:length]


def test_a_replay_that_was_never_judged_stays_out():
    api = Api()
    api.register()
    api.add(trace(id="first"))
    (task,) = api.create_replay(agent_name="bot", trace_ids=["first"])["tasks"]
    api.add_evaluator(template_id="helpfulness")
    with pytest.raises(DriftgateError, match="judge"):
        api.submit_replay(task_id=task["id"], status="completed", trace=trace(id="again", answer="Anything."))
    assert built(api)["left_out"] == {"unjudged_replay": 1}


def test_a_replay_with_garbled_arguments_fails_in_any_spelling_of_a_call():
    api = Api()
    api.register([tool("pay", amount=TEXT)])
    (original,) = api.add(trace("Pay.", ("pay", {"amount": "1"})))
    (task,) = api.create_replay(agent_name="bot", trace_ids=[original])["tasks"]
    again = trace("Pay.")
    again["llm_calls"][0]["output"] = {"content": [{"type": "tool-call", "toolName": "pay", "input": "{amount"}]}
    done = api.submit_replay(task_id=task["id"], status="completed", trace=again)
    assert (done["eval_verdict"], done["reason"]) == ("fail", "pay: the arguments are not a JSON object")
