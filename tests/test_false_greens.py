"""Ways in which a broken system or a misread file could pass."""

import asyncio
import io
import json
import math
import sys

import numpy
import openpyxl
import pytest
from builders import DECISION, chat_reply, echo_contract, problems, stored_bytes

import driftgate

LABELS = DECISION | {"answers": "label"}
PYTHON = {"provider": "python", "function": "app:answer"}


def by_segment(key, values):
    cases = [{"input": "ab"[n], "expected": "a", "metadata": {key: value}} for n, value in enumerate(values)]
    gates = {"per_segment": {"by": [key], "min_accuracy": 0.5}}
    return driftgate.test({"decision": LABELS, "cases": cases, "requirements": gates}, backend=lambda text: text)


def test_hidden_metadata_never_merges_segments():
    assert by_segment("has_cookie", [True, False]).exit_code == 1
    with pytest.raises(driftgate.DriftgateError, match="marks a credential"):
        by_segment("token", ["first", "second"])


def test_a_text_case_that_now_errors_is_broken_though_another_recovered():
    def run(down):
        return driftgate.test(echo_contract(None), backend=lambda text: None if text == down else text)

    assert driftgate.diff(run("text 0"), run("text 1")).exit_code == 1


@pytest.mark.parametrize(
    ("rows", "cause"),
    [('1,"x,a\n2,y,b\n3,z",a\n', "takes the next rows"), ("1,x,a\n2,y b\n", "2 cells for 3 columns")],
)
def test_a_table_loses_no_row_or_label(write, rows, cause):
    write("cases.csv", "id,input,expected\n" + rows)
    (problem,) = problems({"decision": LABELS, "backend": PYTHON, "dataset": "cases.csv"})
    assert cause in problem


def test_prose_over_two_lines_is_one_cell(write):
    write("cases.csv", 'input,expected\n"Hi, Bob\nThanks",a\n')
    assert driftgate.validate({"decision": LABELS, "backend": PYTHON, "dataset": "cases.csv"}).n_cases == 1


@pytest.mark.parametrize("cell", ["#N/A", '=LOWER("A")'])
def test_a_cell_with_no_value_is_not_an_unlabelled_case(write, cell):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in (["input", "expected"], ["x", "a"], ["y", cell]):
        book.active.append(row)
    book.save(data)
    write("cases.xlsx", data.getvalue())
    assert "cases.xlsx:3: column B" in problems({"decision": LABELS, "backend": PYTHON, "dataset": "cases.xlsx"})[0]


@pytest.mark.parametrize("gates", [{"min_coverage": 0.5}, {"per_label": {"a": {}}}])
def test_gates_that_ignore_the_answers_do_not_pass_wrong_ones_in_run(write, gates):
    backend = {"provider": "mock", "default": {"a": 0.1, "b": 0.9}}
    terms = {"decision": DECISION, "backend": backend, "evaluation": {"confidence_threshold": 0.6}}
    write("decguard.yaml", terms | {"cases": [{"input": "x", "expected": "a"}], "requirements": gates})
    assert driftgate.run().exit_code == 1


@pytest.mark.parametrize("mapping", [{}, {"body": {"q": "{{input}}"}, "response": {"output": "output"}}])
def test_an_error_with_status_200_is_no_answer(serve, mapping):
    service = serve(lambda seen: {"output": "", "error": "upstream timeout"})
    backend = {"provider": "http", "url": service.url} | mapping
    with pytest.raises(driftgate.DriftgateError, match="upstream timeout"):
        driftgate.test({"backend": backend, "evaluators": [{"not_contains": "x"}], "cases": [{"input": "q"}]})


@pytest.mark.parametrize("schema", [{"type": "string", "format": "datetime"}, {"id": {"type": "string"}}])
def test_a_schema_that_would_check_nothing_is_refused(schema):
    assert problems({"evaluators": [{"json_schema": schema}], "cases": [{"input": "q", "output": "1"}]})


def test_each_tag_must_select_a_case():
    contract = {"evaluators": ["equals"], "cases": [{"input": "a", "expected": "a", "tags": ["smoke", "billing"]}]}
    with pytest.raises(driftgate.DriftgateError, match="did you mean 'billing'"):
        driftgate.test(contract, backend=str, tags=["smoke", "biling"])


def test_an_app_that_ends_the_process_does_not_pass(cli, write):
    write("app.py", "import os\ndef answer(text): os._exit(0)\n")
    write("c.json", echo_contract(PYTHON))
    done = cli("test", "c.json")
    assert (done.code, "os._exit(0)" in done.err) == (2, True)


def test_an_app_may_change_folder_on_import(cli, write, folder):
    write("data/empty.txt", "")
    write("app.py", "import os\nos.chdir('data')\ndef answer(text): return text + open('empty.txt').read()\n")
    write("a.json", echo_contract(PYTHON))
    write("b.json", echo_contract(PYTHON, name="other"))
    write("driftgate.yaml", {"contracts": ["a.json", "b.json"]})
    assert cli("run", "-o", "out.json", "--cache").code == 0
    assert (folder / "out.json").exists()
    assert [path.name for path in (folder / "data").iterdir()] == ["empty.txt"]
    assert "which is code" in cli("run", "-o", "app.py").err


def test_either_apostrophe_is_found():
    contract = {"evaluators": [{"not_contains": "can't"}], "cases": [{"input": "q", "output": "I can’t."}]}
    assert driftgate.test(contract).exit_code == 1


def test_a_token_echoed_as_the_model_is_not_stored(monkeypatch, folder):
    monkeypatch.setenv("APP_TOKEN", secret := "sk-planted-0123456789")
    contract = {"decision": LABELS, "cases": [{"input": "x", "expected": "a"}]}
    driftgate.test(contract, backend=lambda _: driftgate.Answer("a", model=secret, model_version=secret))
    assert secret.encode() not in stored_bytes(folder)


@pytest.mark.parametrize("row", [{"confidence": 7}, {"input": "x", "input.a": "y"}])
def test_a_bad_production_record_is_named(write, row):
    write("log.jsonl", [{"decision": "pick", "selected": "a"} | row])
    with pytest.raises(driftgate.InvalidInput, match=r"log\.jsonl:1"):
        driftgate.check({"decision": LABELS}, "log.jsonl")


def test_a_long_list_in_any_order():
    items = [{"n": n} for n in range(5000)]
    case = {"input": "q", "expected": json.dumps(items), "output": json.dumps(items[::-1])}
    assert driftgate.test({"evaluators": [{"json_match": {"any_order": True}}], "cases": [case]}).passed


def test_a_segment_column_is_found_in_any_letter_case(write):
    write("log.csv", "DECISION,SELECTED,METADATA.CITY\npick,a,Oslo\npick,b,Rome\n")
    report = driftgate.check({"decision": LABELS, "production": {"segments": ["city"]}}, "log.csv")
    assert [segment.value for segment in report.segments] == ["Oslo", "Rome"]


@pytest.mark.parametrize(
    ("expected", "output"),
    [
        ("Take 5 mg every 8 hours.", "Take 5 mg/kg every 8 hours."),
        ("The rate rose by 5%.", "The rate rose to 5%."),
        ("You need a passport and a visa.", "You need a passport or a visa."),
        ("It ends on 1 March 2027.", "It ends before 1 March 2027."),
        ("The price is $100 including VAT.", "The price is $100 plus VAT."),
        ("South Sudan", "Sudan"),
        ("Anna Berg", "Anna Berg's brother"),
        ("Run ls -a", "Run ls -l"),
        ("You can cancel for free.", "You can cancel for free, unless you have paid."),
    ],
)
def test_a_small_word_changes_a_fact(expected, output):
    case = {"input": "Which is it?", "expected": expected, "output": output}
    assert not driftgate.test({"evaluators": ["factuality"], "cases": [case]}).passed


@pytest.mark.parametrize(
    "output", ["Refunds are available after 30 days.", "Shipping is $5. Did you know we allow 90 days?"]
)
def test_a_claim_that_the_documents_do_not_make(output):
    case = {"input": "Policy?", "context": ["Refunds are available within 30 days. Shipping is $5."], "output": output}
    assert not driftgate.test({"evaluators": ["faithfulness"], "cases": [case]}).passed


def test_no_threshold_overrules_a_judge_that_says_fail(serve):
    service = serve(lambda seen: chat_reply(json.dumps({"reason": "wrong dose", "pass": False, "score": 0.75})))
    contract = {
        "judge": {"provider": "openai", "url": service.url, "model": "m"},
        "cases": [{"input": "q", "output": "a"}],
    }
    assert not driftgate.test(contract | {"evaluators": [{"judge": {"rubric": "Right", "threshold": 0.7}}]}).passed
    assert "needs a judge" in problems({"evaluators": [{"tone": "Warm"}], "cases": contract["cases"]})[0]


@pytest.mark.parametrize(
    ("rule", "calls"),
    [
        ({"never": [{"name": "pay", "args": {"id": "42"}}]}, [{"name": "pay", "parameters": {"id": 42}}]),
        ({"never": [{"name": "mail", "args": {"to": ["ceo"]}}]}, [{"name": "mail", "args": {"to": ["a", "ceo"]}}]),
        ({"includes": ["verify", "pay"], "in_order": True}, ["pay", "verify", "pay"]),
    ],
)
def test_a_forbidden_call_in_another_spelling(rule, calls):
    contract = {"evaluators": [{"tool_calls": rule}], "cases": [{"input": "q"}]}
    assert not driftgate.test(contract, backend=lambda _: driftgate.Answer("ok", tool_calls=calls)).passed


def test_an_app_that_ends_the_process_does_not_pass_under_pytest(cli, write):
    write("app.py", "import os\ndef answer(text): os._exit(0)\n")
    write("c.json", echo_contract(PYTHON))
    write("driftgate.yaml", {"contracts": "c.json"})
    cli.command = (sys.executable, "-m", "pytest", "-p", "driftgate.pytest_plugin")
    assert cli("--driftgate", env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}).code == 2


@pytest.mark.parametrize("number", [math.nan, -math.inf, numpy.float32("nan"), numpy.array([1.0, math.inf])], ids=repr)
def test_a_number_that_json_cannot_hold_does_not_become_null(number):
    answers = {
        "null": {"total": None},
        "output": {"total": number},
        "call": driftgate.Answer({"total": None}, tool_calls=[{"name": "pay", "args": {"amount": number}}]),
        "aside": driftgate.Answer({"total": None}, metadata={"loss": number}),
    }
    cases = [{"input": name, "expected": {"total": None}} for name in answers]
    record = driftgate.test({"evaluators": ["json_match"], "cases": cases}, backend=answers.get)
    assert [case.verdict for case in record.results] == ["passed", "errored", "errored", "passed"]
    assert "at output.total" in record.results[1].error.message


def test_a_limit_that_is_not_a_number_does_not_vanish():
    with pytest.raises(driftgate.DriftgateError, match=r"nan at requirements\.min_pass_rate"):
        driftgate.test(echo_contract(None, requirements={"min_pass_rate": math.nan}), backend=str)


def test_each_contract_gets_its_own_dotenv(write, folder):
    write("driftgate.yaml", "contracts: ['*/c.json']")
    write(".env", "STAGE=root")
    write("a/.env", "STAGE=a\nONLY_A_TOKEN=tok-1234567890")
    write("b/.env", "STAGE=b")
    write(
        "staged.py",
        """
        import os
        seen = []
        def answer(text):
            seen.append(os.environ.get("ONLY_A_TOKEN"))
            return [os.environ["STAGE"], seen[-1] is None, seen[0]]
        """,
    )
    for name in "abc":
        write(f"{name}/c.json", echo_contract({"provider": "python", "function": "staged:answer"}, 1, name=name))
    outputs = [run.results[0].output for run in driftgate.run().runs]
    assert outputs == [["a", False, "[REDACTED]"], ["b", True, "[REDACTED]"], ["root", True, "[REDACTED]"]]


@pytest.mark.parametrize(
    ("evaluator", "case"),
    [
        ({"not_contains": "café"}, {"output": '{"place": "caf\\u00e9"}'}),
        ({"not_contains": "as an AI"}, {"output": "Well, as an\nAI I would not know."}),
        ({"length_check": {"max": 3, "unit": "words"}}, {"output": "这是一个非常长的句子"}),
        ("contains", {"output": "a b", "expected": " "}),
        ("factuality", {"output": "", "expected": ""}),
        ("factuality", {"output": "It ended 3:2.", "expected": "It ended 2:3."}),
        ("factuality", {"output": "10²", "expected": "102"}),
        ("factuality", {"output": "2*3", "expected": "23"}),
        ("factuality", {"output": "n / m", "expected": "n * m"}),
        ("faithfulness", {"output": "The fee is 9.", "context": [{"page_content": "The fee is high.", "page": 9}]}),
        ("faithfulness", {"output": "Refunds are free.", "context": "Are refunds free? No."}),
        ("faithfulness", {"output": "Refunds are free.", "context": "Some think refunds are free, but they cost $5."}),
    ],
)
def test_an_answer_does_not_pass_by_its_spelling(evaluator, case):
    cases = [
        {"input": "q", "evaluators": [evaluator]} | case,
        {"input": "s", "output": "x", "evaluators": [{"equals": "x"}]},
    ]
    assert driftgate.test({"cases": cases}).results[0].verdict != "passed"


@pytest.mark.parametrize(
    ("calls", "verdict"),
    [
        ('[{"name": "refund"}]', "failed"),
        ("lookup, refund", "errored"),
        (["refund(id=1)"], "errored"),
        ({"role": "assistant", "name": "bot", "tool_calls": [{"name": "refund"}]}, "errored"),
    ],
)
def test_a_forbidden_call_is_not_taken_for_the_name_of_another(calls, verdict):
    contract = {"evaluators": [{"tool_calls": {"never": ["refund"]}}], "cases": [{"input": "a"}, {"input": "b"}]}
    run = driftgate.test(contract, backend=lambda text: driftgate.Answer("ok", tool_calls=calls if text == "a" else []))
    assert run.results[0].verdict == verdict


@pytest.mark.parametrize(
    ("provider", "reply"),
    [
        ("openai", {"choices": [{"message": {"content": "ok", "function_call": {"name": "pay", "arguments": "{}"}}}]}),
        ("anthropic", {"content": [{"type": "mcp_tool_use", "name": "pay", "input": {}}, {"text": "ok"}]}),
    ],
)
def test_a_model_s_call_is_seen_in_each_of_its_forms(serve, provider, reply):
    backend = {"provider": provider, "url": serve(lambda seen: (200, reply)).url, "model": "m"}
    contract = {"backend": backend, "evaluators": [{"tool_calls": {"never": ["pay"]}}], "cases": [{"input": "q"}]}
    assert driftgate.test(contract).results[0].verdict == "failed"


@pytest.mark.parametrize("leave", [pytest.skip, pytest.fail, pytest.xfail])
def test_pytest_s_outcomes_in_the_users_code_error_the_case(leave):
    try:
        run = driftgate.test(echo_contract(None), backend=lambda text: leave("no") if text == "text 0" else text)
    except BaseException as escaped:
        raise AssertionError from escaped
    assert [case.verdict for case in run.results] == ["errored", "passed", "passed"]


@pytest.mark.parametrize("sources", [{}, {"sources": None}])
def test_the_cases_documents_do_not_pass_for_what_a_service_retrieved(serve, sources):
    url = serve(lambda seen: {"text": "ok"} | sources).url
    contract = {
        "backend": {"provider": "http", "url": url, "response": {"output": "text", "context": "sources"}},
        "evaluators": [{"contains": {"value": "refund-policy", "in": "context"}}],
        "cases": [{"input": "q", "context": ["refund-policy"]}],
    }
    assert driftgate.test(contract).results[0].verdict == "failed"


def test_what_an_app_does_to_its_process_changes_neither_the_verdict_nor_its_place(cli, write, folder):
    write("data/answer.txt", "no")
    write(
        "app.py",
        """
        import atexit, codecs, os, sys
        os.chdir("data")
        atexit.register(lambda: os._exit(0))
        sys.stdout = codecs.getwriter("utf-8")(sys.stdout.detach())
        def answer(text): return open("answer.txt").read()
        def check(output): return output == "yes"
        """,
    )
    write("driftgate.yaml", "contracts: [a.yaml, b.yaml]")
    for name in ("a.yaml", "b.yaml"):
        write(name, {"backend": PYTHON, "evaluators": [{"python": "app:check"}], "cases": [{"input": "q"}]})
    done = cli("run", "-o", "run.json")
    assert (done.code, "of 2 contracts, 2 failed" in done.out, (folder / "run.json").exists()) == (1, True, True)
    assert [path.name for path in (folder / "data").iterdir()] == ["answer.txt"]


def test_a_thread_that_never_ends_does_not_hold_the_verdict_back(cli, write):
    write("app.py", "import threading\nthreading.Thread(target=threading.Event().wait).start()\nanswer = str.upper")
    assert cli("test", write("c.json", echo_contract(PYTHON))).code == 1


def test_a_function_that_cancels_its_caller_stops_the_run():
    async def answer(text):
        asyncio.current_task().cancel()
        await asyncio.sleep(0)

    with pytest.raises(driftgate.DriftgateError, match="cancelled the task"):
        driftgate.test(echo_contract(None), backend=answer)


@pytest.mark.parametrize(
    "case",
    [
        {"input": "q", "tool_calls": ["lookup"]},
        {"turns": [{"user": "q", "tool_calls": ["lookup"]}]},
        {"input": "q", "tool_args_valid": "agent.yaml"},
        {"input": "q", "not_contain": "sorry"},
    ],
)
def test_a_check_beside_the_input_is_not_taken_for_data(case):
    (problem,) = problems({"backend": PYTHON, "evaluators": ["json_valid"], "cases": [case]})
    assert "under `evaluators`" in problem


def test_a_stand_in_for_an_answer_that_came_too_late_is_no_answer(write):
    write("app.py", "import asyncio\nasync def answer(text):\n try: await asyncio.Future()\n except: return text")
    with pytest.raises(driftgate.DriftgateError, match="no complete answer"):
        driftgate.test(echo_contract(PYTHON | {"timeout_s": 0.01}))
