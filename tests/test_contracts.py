from pathlib import Path

import jsonschema_rs
import pytest
import yaml
from builders import DECISION, problems

import driftgate

ROOT = Path(__file__).parent.parent
CASE = {"input": "q", "expected": "a", "output": "a"}


def test_every_problem_is_listed_with_file_line_key_and_nearest_name(write):
    write("cases.jsonl", '{"input": "x", "expected": "a"}\n\n{"input": "y", "expected": "bb"}\n{"input": }\n')
    write(
        "c.yaml",
        """
        decision: {name: pick, type: choice, options: [a, b]}
        backend:
          provider: http
          url: ftp://example.test
          timout_s: 3
        dataset: cases.jsonl
        requirements:
          min_acuracy: 0.9
          max_ece: 7
        warnings: {}
        warnings: {min_coverage: 0.5}
        """,
    )
    assert problems("c.yaml") == [
        "c.yaml:5: backend.timout_s: unknown key; did you mean 'timeout_s'?",
        "c.yaml:8: requirements.min_acuracy: unknown key; did you mean 'min_accuracy'?",
        "c.yaml:9: requirements.max_ece: expected a number that is at least 0 and at most 1, found 7",
        "c.yaml:11: warnings: given twice; remove one",
        "c.yaml:11: warnings.min_coverage: needs evaluation.confidence_threshold",
        "cases.jsonl:3: expected: \"bb\" is not a label; did you mean 'b'?",
        "cases.jsonl:4: not valid JSON: expecting value at column 11, near '{\"input\": }'",
    ]


def test_json_contracts_have_lines_too(write):
    write(
        "c.json",
        '{\n\t"backend": {"provider": "mock"},\n\t"evaluators": ["equal"],\n\t"cases": \n[{"input": "\\ud83d"}]\n}',
    )
    assert problems("c.json") == ["c.json:3: evaluators[0]: unknown evaluator 'equal'; did you mean 'equals'?"]
    write("c.json", '{\n"name": "a",\n"name": "b"}')
    assert problems("c.json") == ["c.json:3: not valid JSON: the key 'name' is given twice; remove one"]


@pytest.mark.parametrize("written", ["no", "010", "1.10", "12:30", "1e-3", "2027-01-02", "0x1F", "1_000", "+5"])
def test_yaml_scalars_stay_as_written(write, written):
    write("c.yaml", f"evaluators: [equals, equals: {written}]\ncases:\n- input: {written}\n  expected: {written}")
    (case,) = driftgate.test("c.yaml", backend=lambda text: text).results
    assert (case.input, case.expected, case.verdict) == (written, written, "passed")


def test_yaml_as_people_write_it(write):
    write(
        "c.yaml",
        """
        schema_version: 0.1
        Decision: {name: pick, type: NOUL, labels: [True, False]}
        backend: &base {provider: Mock, default: {True: 0.70, False: 0.30}}
        backends:
          other: {<<: *base, model: 4}
        evaluation: {probability_tolerance: 1e-4, max concurrency: 2.0}
        requirements:
        warnings: {max_nll: .inf}
        properties: {whitespace: {enabled: no}}
        cases: [{input: {amount: 12.50}, expected: True}]
        """,
    )
    record = driftgate.test("c.yaml", backend="other")
    assert (record.contract.labels, record.backend.model) == (["True", "False"], "4")
    assert (record.evaluation.probability_tolerance, record.evaluation.max_concurrency) == (0.0001, 2)
    assert (record.results[0].input, record.results[0].verdict) == ({"amount": 12.5}, "passed")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(write, encoding, newline):
    text = "evaluators: [equals]\ncases:\n- input: Größe\n  expected: café\n  output: café\n"
    write("c.YML", text.replace("\n", newline).encode(encoding))
    (case,) = driftgate.test("c.YML").results
    assert (case.input, case.output) == ("Größe", "café")


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("c.yaml", BOMB, "aliases expand"),
        ("c.yaml", "a: " + "[" * 100_000, "nest"),
        ("c.yaml", "a: " + "[" * 120 + "]" * 120, "nested more than 100"),
        ("c.json", "[" * 100_000, "nested more than 100"),
        ("c.json", "[" * 200 + "]" * 200, "nested more than 100"),
        ("c.yaml", "a: &a [*a]", "no earlier anchor"),
        ("c.yaml", "a: !!python/object:os.system x", "not supported"),
        ("c.yaml", "name: a\n---\nname: b", "several documents"),
        ("c.yaml", "backend: {body: {q: {{input}}}}", "put quotes around"),
        ("c.yaml", "cases: [{input: Hello, world}]", "quotes around text with a comma"),
        ("c.yaml", "cases:\n- input: Où\n  expected: Où #42", "c.yaml:3: ' #' starts a comment"),
        ("c.yaml", "", "found nothing"),
        ("c.yaml", "name: a\n\tb: c", "c.yaml:2: not valid YAML"),
    ],
    ids=lambda value: value[:20],
)
def test_files_that_cannot_be_read(write, name, text, cause):
    write(name, text.encode())
    assert cause in problems(name)[0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"evaluators": []}, "nothing checks this case"),
        ({"cases": []}, "no cases"),
        ({"cases": [{"input": "q", "output": "a"}]}, "expected: missing"),
        ({"cases": [{"input": "q", "expected": "a"}]}, "backend: missing"),
        ({"cases": [CASE | {"input": {"q": "x", "evaluators": ["json_valid"]}}]}, "looks like a check"),
        ({"cases": [CASE | {"contains": "x"}]}, "looks like a check"),
        ({"cases": [CASE | {"evaluator": ["json_valid"]}]}, "did you mean 'evaluators'"),
        ({"cases": [CASE | {"id": 1}, CASE | {"id": "1"}]}, "also the id of case 1"),
        ({"evaluators": [{"contains": "a", "ignore_case": True}]}, "indent it under"),
        ({"evaluators": [{"not_contains": ""}]}, "not empty"),
        ({"evaluators": ["length_check"]}, "checks nothing"),
        ({"evaluators": [{"regex_match": "("}]}, "not a valid regular expression"),
        ({"evaluators": [{"json_schema": {"type": "object", "requried": ["a"]}}]}, "did you mean 'required'"),
        ({"evaluators": [{"json_schema": {"shema": {"type": "object"}}}]}, "did you mean 'schema'"),
        ({"evaluators": [{"json_schema": {"$ref": "http://127.0.0.1:1/s.json"}}]}, "not a valid JSON Schema"),
        ({"requirements": {"min_accuracy": 0.5}}, "needs a `decision` block"),
        ({"requirements": {"max_latency_p95_ms": "inf"}}, "expected a number"),
        ({"decision": DECISION}, "judged by its label"),
        ({"backend": {"provider": "opnai"}}, "did you mean 'openai'"),
        ({"backend": {"provider": "openai"}}, "model: missing"),
        ({"backend": {"provider": "openai", "model": "m", "prompt": "{{ expected }}"}}, "unknown variable"),
        ({"backend": {"provider": "openai", "model": "m", "prompt": "Answer {input}"}}, "the same message"),
        (
            {"backend": {"provider": "http", "url": "http://127.0.0.1", "body": {"q": "{{inptu}}"}}},
            "did you mean 'input'",
        ),
        ({"backend": {"provider": "http", "url": "http://127.0.0.1?Key=1"}}, "holds a credential"),
        (
            {"backend": {"provider": "http", "url": "http://127.0.0.1", "headers": {"X-Api-Key": "k"}}},
            "holds a credential",
        ),
    ],
)
def test_contracts_that_would_check_less_than_they_seem_to(change, cause):
    assert cause in problems({"evaluators": ["equals"], "cases": [CASE]} | change)[0]


def test_validate_and_report_run_no_code_and_need_no_key(cli, write, folder):
    write("app.py", "open('imported', 'w').close()\ndef same(output):\n    return True")
    backends = {
        "model": {"provider": "openai", "model": "m"},
        "tool": {"provider": "command", "command": ["touch", "imported"]},
    }
    backend = {"provider": "python", "function": "app:same"}
    write("c.json", {"backend": backend, "backends": backends, "evaluators": [{"python": "app:same"}], "cases": [CASE]})
    assert cli("validate", "c.json").code == 0
    assert not (folder / "imported").exists()
    assert cli("test", "c.json", "-o", "r.json").code == 0
    (folder / "imported").unlink()
    assert cli("report", "r.json", "-c", "c.json").code == 0
    assert not (folder / "imported").exists()


def test_the_hash_ignores_formatting_and_order(write):
    write("a.yaml", "name: x\nevaluators: [equals]\ncases: [{input: q, expected: a, output: a}]")
    write("b.json", {"cases": [dict(reversed(CASE.items()))], "evaluators": ["equals"], "name": "x", "warnings": {}})
    write("c.json", {"cases": [CASE], "evaluators": ["contains"], "name": "x"})
    first, second, third = (driftgate.validate(name).hash for name in ("a.yaml", "b.json", "c.json"))
    assert first == second != third


def test_the_schema_takes_real_contracts_and_refuses_typos(cli):
    validator = jsonschema_rs.validator_for(cli("schema").json)
    real = [*ROOT.glob("tests/fixtures/decisions/*/decguard.yaml"), *ROOT.glob("examples/*/contracts/*.yaml")]
    assert len(real) > 5
    for path in real:
        validator.validate(yaml.safe_load(path.read_text("utf-8")))
    for typo in (
        {"datset": "x"},
        {"backend": {"provider": "http", "ulr": "x"}},
        {"evaluators": [{"contains": {"vlue": 1}}]},
    ):
        assert not validator.is_valid(typo)
