import json

import pytest
from builders import DECISION, chat_reply, problems
from hypothesis import given
from hypothesis import strategies as st

import driftgate

FLIPS = {"max_flip_rate": 0}
LONG = "We went on Friday with two friends. The soup was fine and the bread came late. Nobody stayed for coffee."


def steady(text):
    return {"a": 0.9, "b": 0.1}


def fuzz(properties, /, cases, backend=steady, decision=DECISION, settings=None, **options):
    cases = [case if isinstance(case, dict) else {"input": case} for case in cases]
    contract = {"decision": decision, "properties": properties, "fuzz": settings or {}, "cases": cases}
    if isinstance(backend, dict):
        contract["backend"], backend = backend, None
    return driftgate.test(contract, backend=backend, mode="fuzz", **options)


def sent(record):
    return [pair.input for pair in record.properties.pairs]


TEXTS = st.text("abcdeXY .!?\n\té1", min_size=1, max_size=40)
ALL = dict.fromkeys(["irrelevant_context", "repeated_context", "whitespace", "typos", "casing"], FLIPS)


@given(TEXTS, st.integers(0, 2**63 - 1))
def test_each_change_is_of_its_own_kind_and_depends_on_nothing_else(text, seed):
    fragments = {"fragments": ["#"]}
    properties = ALL | {"irrelevant_context": FLIPS | fragments, "repeated_context": FLIPS | fragments}
    pairs = fuzz(properties, [{"id": "x", "input": text}], seed=seed).properties.pairs
    for pair in pairs:
        assert pair.input != text
        if pair.property.endswith("context"):
            assert pair.input.count("#") == len(pair.steps)
            assert pair.input.replace("#", "").split() == text.split()
        elif pair.property == "whitespace":
            assert pair.input.split() == text.split()
        elif pair.property == "casing":
            assert pair.input.lower() == text.lower()
        else:
            assert [word[0] for word in pair.input.split()] == [word[0] for word in text.split()]
            assert pair.input.count("1") == text.count("1")
    among_others = fuzz(properties, ["first", {"id": "x", "input": text}], seed=seed, properties=["whitespace"])
    assert next(p.input for p in among_others.properties.pairs if p.case_id == "x") == next(
        pair.input for pair in pairs if pair.property == "whitespace"
    )


def test_a_seed_always_gives_the_same_requests():
    assert sent(fuzz({"typos": FLIPS}, ["Please refund order 1200"], seed=7)) == [
        "Please rfeund ordr 1200",
        "Pelase refund ordder 1200",
    ]


def fooled(text):
    return {"a": 0.1, "b": 0.9} if "soup" in text and "Tuesday" in text else {"a": 0.9, "b": 0.1}


NOISE = {"irrelevant_context": FLIPS | {"fragments": ["Closed on Tuesday."], "insertions": 3, "samples": 1}}


def test_a_failure_shrinks_to_the_words_that_matter():
    record = fuzz(NOISE, [LONG], fooled)
    (pair,) = record.properties.pairs
    assert (len(pair.reduced.steps), pair.reduced.input.replace("Closed on Tuesday.", "").split()) == (1, LONG.split())
    words = pair.shrunk.original_input.split()
    assert (len(words), "soup" in words, pair.shrunk.input.replace("Closed on Tuesday.", "").split()) == (
        4,
        True,
        words,
    )
    assert f'before    "{pair.shrunk.original_input}" -> a 0.900' in driftgate.summary(record)
    assert driftgate.load_report(record.run_id).properties.pairs[0].shrunk.input == pair.shrunk.input


def test_shrinking_keeps_to_its_own_budget():
    record = fuzz(NOISE, [LONG, LONG], fooled, settings={"max_shrink_calls": 6, "max_shrunk_pairs": 1})
    first, second = record.properties.pairs
    assert (first.shrunk.backend_calls <= 6, second.shrunk) == (True, None)
    assert (
        record.provenance.calls.asked
        == 4 + sum(p.reduced.backend_calls for p in (first, second)) + first.shrunk.backend_calls
    )
    assert fuzz(NOISE, [LONG], fooled, minimize=False).provenance.calls.asked == 2


def test_for_text_a_flip_is_a_changed_verdict(cli, write):
    write("app.py", "def answer(chat):\n    return 'Within 30 days' if 'refund' in chat[-1]['content'] else 'Pardon?'")
    cases = [{"input": [{"role": "user", "content": "How soon must I ask for a refund"}], "expected": "30 days"}]
    contract = {"backend": {"provider": "python", "function": "app:answer"}, "evaluators": ["contains"], "cases": cases}
    write("c.json", contract | {"properties": {"casing": FLIPS | {"styles": ["upper"]}, "whitespace": FLIPS}})
    done = cli("test", "c.json", "--all", "-f", "json", "-o", "r.json")
    assert [summary["flip_rate"] for summary in done.json["properties"]["summaries"]] == [0, 1]
    assert done.json["properties"]["pairs"][-1]["shrunk"]["input"] == [{"role": "user", "content": "ASK FOR A REFUND"}]
    assert (done.code, cli("report", "r.json").code, cli("replay", "r.json").code) == (1, 1, 1)
    write("app.py", "def answer(chat):\n    return 'Always 30 days'")
    assert cli("replay", "r.json").code == 0
    assert "use max_flip_rate" in problems(contract | {"properties": {"typos": {"max_tv_distance": 0.1}}})[0]


def test_a_function_must_see_the_labels_for_their_order_to_be_tested():
    with pytest.raises(driftgate.DriftgateError, match="would test nothing"):
        fuzz({"option_order": FLIPS}, ["x"])
    properties = {"option_order": FLIPS, "label_format": FLIPS}
    for decision, first in (
        (DECISION, lambda labels: dict(zip(labels, (0.9, 0.1), strict=True))),
        (DECISION | {"answers": "label"}, lambda labels: labels[0]),
    ):
        record = fuzz(properties, ["x"], lambda text, labels, first=first: first(labels), decision)
        assert [summary.flip_rate for summary in record.properties.summaries] == [1, 0]


def test_label_formats_start_from_the_services_own_names(serve):
    service = serve(
        lambda seen: {
            "probabilities": {label: float("pos" in label.lower()) for label in seen.body["decision"]["labels"]}
        }
    )
    backend = {"provider": "http", "url": service.url, "label_map": {"Pos": "a", "Neg": "b"}}
    assert fuzz({"option_order": FLIPS, "label_format": FLIPS | {"styles": ["upper"]}}, ["x"], backend).passed
    assert [seen.body["decision"]["labels"] for seen in service.seen] == [
        ["Pos", "Neg"],
        ["Neg", "Pos"],
        ["POS", "NEG"],
    ]


def test_thin_coverage_and_a_match_inside_a_word_are_pointed_out():
    def inverted(rule, **more):
        backend = lambda text: {"yes": float("not" not in text), "no": float("not" in text)}  # noqa: E731
        rewrites = {"rewrites": [{"find": "is", "replace": "is not"} | rule]}
        return fuzz(
            {"inversion": FLIPS | rewrites | more}, ["This is fine", "a", "b"], backend, {"name": "d", "type": "noul"}
        )

    record = inverted({})
    assert (record.passed, sent(record)) == (True, ["This not is fine"])
    assert ["skipped 2 of 3" in record.notices[0], "inside a word" in record.notices[1]] == [True, True]
    assert sent(inverted({"whole_word": True})) == ["This is not fine"]
    assert not inverted({}, min_coverage=0.5).passed


def test_a_property_has_an_error_budget_of_its_own():
    def fragile(text):
        return steady(text) if not text.isupper() else None

    assert not fuzz({"casing": FLIPS | {"level": "warning", "samples": 3}}, ["Some text"], fragile).passed
    assert fuzz({"casing": FLIPS | {"max_error_rate": 0.5, "samples": 3}}, ["Some text"], fragile).passed


def test_a_property_that_tested_nothing_does_not_hold():
    assert fuzz({"typos": FLIPS}, [{"input": {"text": "an object"}}]).status == "fail"
    assert fuzz({"typos": FLIPS}, [{"input": {"text": "an object"}}], settings={"text_field": "text"}).passed


def test_a_model_paraphrases(serve):
    replies = {
        "one": chat_reply('```json\n[" uno ", "eins", "un"]\n```'),
        "two": (500, {}),
        "three": chat_reply("Sure!"),
    }
    service = serve(lambda seen: replies[seen.body["messages"][1]["content"]])
    source = {"provider": "openai", "model": "m", "url": service.url, "instructions": 'Give {n} as {"p": []} or {{n}}'}
    pairs = fuzz({"paraphrase": FLIPS | {"samples": 2, "source": source}}, list(replies), seed=5).properties.pairs
    assert [(p.input, p.error and p.error.kind) for p in pairs] == [
        ("uno", None),
        ("eins", None),
        ("two", "paraphrase_error"),
        ("three", "paraphrase_error"),
    ]
    body = service.seen[0].body
    assert (body["seed"], body["temperature"], body["messages"][0]["content"]) == (5, 0, 'Give 2 as {"p": []} or {n}')
    assert (pairs[0].provenance["response_model"], len(service.seen)) == ("m-2027", 3)


def test_plugins_give_backends_and_paraphrasers(cli, write, folder):
    write("site/acme-1.0.dist-info/METADATA", "Name: acme\nVersion: 1.0")
    write(
        "site/acme-1.0.dist-info/entry_points.txt",
        "[driftgate.backends]\nacme = acme:Model\n[driftgate.paraphrasers]\nloud = acme:Loud",
    )
    write(
        "site/acme.py",
        """
        class Model:
            def __init__(self, settings, folder):
                self.sure = settings["sure"]
            async def ask(self, request):
                first = self.sure if request.case.input.islower() else 0
                return dict(zip(request.labels, (first, 1 - first)))
        class Loud:
            def __init__(self, settings, folder): ...
            def paraphrase(self, text, *, case_id, n, seed):
                return [text.upper()] * n
        """,
    )
    contract = {
        "decision": DECISION,
        "cases": [{"input": "x"}],
        "properties": {"paraphrase": FLIPS | {"source": {"provider": "loud"}}},
    }
    write(
        "c.json", contract | {"backend": {"provider": "acme", "sure": 0.75}, "backends": {"typo": {"provider": "acne"}}}
    )
    installed = {"PYTHONPATH": str(folder / "site")}
    record = cli("fuzz", "c.json", "-f", "json", env=installed).json
    assert (record["results"][0]["result"]["confidence"], record["properties"]["pairs"][0]["input"]) == (0.75, "X")
    assert (record["status"], record["backend"]["details"]) == ("fail", {"plugin": "acme 1.0"})
    assert "did you mean 'acme'" in cli("validate", "c.json", env=installed).err


@pytest.mark.parametrize("down", [lambda seen: True, lambda seen: "/" not in seen.body["case_id"]])
def test_a_replay_that_cannot_judge_is_not_a_pass(cli, write, serve, folder, down):
    service = serve(lambda seen: {"probabilities": fooled(seen.body["input"])})
    backend = {"provider": "http", "url": service.url}
    write("project/c.json", {"decision": DECISION, "backend": backend, "cases": [{"input": LONG}], "properties": NOISE})
    assert cli("fuzz", "c.json", "-o", "out/r.json", cwd=folder / "project").code == 1
    outcome = cli("replay", "project/out/r.json", "-f", "json").json["outcomes"][0]
    assert (outcome["reproduced"], outcome["regenerated"], len(outcome["examples"])) == (True, True, 2)
    service.respond = lambda seen: (500, {}) if down(seen) else {"probabilities": steady("")}
    assert cli("replay", "project/out/r.json", "-o", "again.json").code == cli("report", "again.json").code == 2


def test_fuzz_options_need_fuzzing(cli, write):
    write(
        "c.json", {"decision": DECISION, "backend": {"provider": "mock"}, "cases": [{"input": "x"}], "properties": ALL}
    )
    assert "add --all" in cli("test", "c.json", "-p", "typos", "--seed", "3").err
    assert cli("fuzz", "c.json", "--seed", 2**63).code == 2


@pytest.mark.parametrize(
    "edit",
    [
        lambda run: run["pairs"][0].update(violations=[]),
        lambda run: run["pairs"][0]["comparison"].update(flipped=False),
        lambda run: run["pairs"][0].update(case_id="other"),
        lambda run: run["pairs"][0]["reduced"]["comparison"].update(tv_distance=0),
        lambda run: run["summaries"][0].update(n_flips=0),
        lambda run: run["pairs"].clear(),
    ],
)
def test_edited_property_results_are_refused(write, folder, edit):
    driftgate.save_report(fuzz(NOISE, [LONG], fooled), "r.json")
    edit((report := json.loads((folder / "r.json").read_text()))["properties"])
    with pytest.raises(driftgate.InvalidInput, match="changed after"):
        driftgate.load_report(write("r.json", report))


def test_a_replay_without_the_cases_file_sends_the_same_request(write, serve):
    service = serve(lambda seen: {"probabilities": fooled(seen.body["input"])})
    cases = write("cases.jsonl", [{"input": LONG, "system_prompt": "Be fair.", "context": ["The menu"]}])
    backend = {"provider": "http", "url": service.url}
    path = write("c.json", {"decision": DECISION, "backend": backend, "dataset": "cases.jsonl", "properties": NOISE})
    record = driftgate.test(path, mode="fuzz", minimize=False)
    cases.unlink()
    service.seen.clear()
    assert driftgate.replay(record.run_id).exit_code == 1
    assert {(seen.body["system_prompt"], *seen.body["context"]) for seen in service.seen} == {("Be fair.", "The menu")}


def test_a_system_prompt_with_a_credential_is_neither_stored_nor_replayed(write, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "tok-1234567890")
    cases = write("cases.jsonl", [{"input": LONG, "system_prompt": "Use tok-1234567890."}])
    path = write("c.json", {"decision": DECISION, "dataset": "cases.jsonl", "properties": NOISE})
    record = driftgate.test(path, backend=fooled, mode="fuzz", minimize=False)
    assert record.properties.framings["case-1"].system_prompt == "Use [REDACTED]."
    assert driftgate.replay(record.run_id, backend=fooled).exit_code == 1
    cases.unlink()
    with pytest.raises(driftgate.DriftgateError, match="held a credential"):
        driftgate.replay(record.run_id, backend=fooled)


def test_the_cost_says_that_it_leaves_out_the_changed_requests():
    record = fuzz({"casing": FLIPS}, ["Some text"], lambda text: driftgate.Answer(steady(text), usage={"cost_usd": 1}))
    assert record.metrics.cost_usd == 1
    assert f"leaves out the {len(record.properties.pairs)} changed requests" in record.notices[0]


def test_an_app_that_is_wrong_either_way_is_neither_stable_nor_mended():
    cases = [{"input": "quiet words", "expected": "quiet words"}]
    contract = {"evaluators": ["equals"], "cases": cases, "properties": {"casing": FLIPS}}
    found = driftgate.test(contract, backend=lambda text: text, mode="fuzz")
    again = driftgate.replay(found.run_id, contract=contract, backend=lambda text: "wrong")
    assert (found.exit_code, again.exit_code) == (1, 2)
    assert "now fails too" in driftgate.summary(again)
    assert driftgate.test(contract, backend=lambda text: "wrong", mode="fuzz").exit_code == 1
