"""`scaffold`: new cases whose expected answers are outputs that the user already has."""

import re
from pathlib import Path
from typing import Any

import yaml

from driftgate.contracts.contract import read_contract
from driftgate.contracts.datasets import read_dataset
from driftgate.contracts.settings import Reader
from driftgate.errors import DriftgateError
from driftgate.files.atomic import write_atomically
from driftgate.files.json_text import BadJson, as_text, parse
from driftgate.project.config import Project
from driftgate.project.reports import find_report, load_run
from driftgate.runs.record import now

Sample = dict[str, Any]


def samples_from_file(path: Path) -> list[Sample]:
    reader = Reader()
    dataset = read_dataset(read_contract({}, reader), path, reader)
    cases = dataset.cases if dataset else []
    for case in cases:
        if dataset and case.output in (None, ""):
            reader.refuse(dataset.place_of(case), "missing; it becomes the expected answer", "output")
    reader.finish()
    optional = (
        {"system_prompt": case.system_prompt, "description": case.metadata.get("description")} for case in cases
    )
    return [{"input": case.input, "expected": case.output} | more for case, more in zip(cases, optional, strict=True)]


def samples_from_run(reference: str, project: Project) -> list[Sample]:
    record = load_run(find_report(reference, project.root)).record
    return [
        {"input": case.input, "expected": case.output}
        for case in record.results
        if case.output not in (None, "") and not case.turns
    ]


def _is_json(value: Any) -> bool:
    try:
        return isinstance(parse(value) if isinstance(value, str) else value, dict | list)
    except BadJson:
        return False


def _golden_case(number: int, sample: Sample) -> dict[str, Any]:
    return {
        "id": f"scaffold-{number:03}",
        "description": sample.get("description") or f"Scaffolded case {number}",
        "input": as_text(sample["input"]),
        "system_prompt": sample.get("system_prompt"),
        "expected_output": as_text(sample["expected"]),
        "actual_output": None,
        "metrics": ["factuality", "format"] + (["tone"] if not _is_json(sample["expected"]) else []),
        "tags": ["scaffolded"],
        "weight": 1,
    }


def _document(samples: list[Sample], name: str, *, golden: bool) -> dict[str, Any]:
    if golden:
        about = {
            "name": name,
            "version": "0.1.0",
            "description": "Scaffolded from recorded outputs.",
            "author": "driftgate scaffold",
        }
        about |= {"interaction_type": "single_turn", "created_at": now(), "updated_at": now()}
        return {
            **about,
            "tags": ["scaffolded"],
            "test_cases": [_golden_case(*numbered) for numbered in enumerate(samples, 1)],
        }
    cases = []
    for number, sample in enumerate(samples, 1):
        given = {key: value for key, value in sample.items() if value is not None and key != "description"}
        cases.append({"id": f"scaffold-{number:03}"} | given | {"tags": ["scaffolded"]})
    return {"name": name, "evaluators": ["factuality"], "cases": cases}


def scaffold(samples: list[Sample], name: str, project: Project) -> tuple[str, Path]:
    """The text, and where it belongs: a contract in a Driftgate project, and anywhere else a golden set."""
    if not samples:
        raise DriftgateError("there is no output to make a case of")
    golden = project.file is None or project.regtrace is not None
    return as_file(_document(samples, name, golden=golden), project, golden=golden)


def as_file(document: dict[str, Any], project: Project, *, golden: bool = False) -> tuple[str, Path]:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", name := document["name"], re.ASCII):
        raise DriftgateError(f"--name takes letters, digits, '_', '.' and '-', and '{name}' has something else")
    text = yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=120)
    note = "" if golden else '# Name the app to ask, as in `backend: {provider: python, function: "app:answer"}`.\n'
    return note + text, project.root / ("golden-sets" if golden else "contracts") / f"{name}.yaml"


def write_scaffold(text: str, path: Path, *, force: bool) -> None:
    if path.exists() and not force:
        raise DriftgateError(f"refusing to replace {path}; --force does, or choose another --name")
    write_atomically(path, [text.encode()])
