"""Commands whose right answers were recorded from DecGuard 0.1.1."""

import json
import shutil
from pathlib import Path

import pytest

PROJECTS = sorted((Path(__file__).parent / "fixtures" / "decisions").iterdir())


def pick(document, path):
    for part in path.split("."):
        document = document[int(part) if isinstance(document, list) else part]
    return document


@pytest.mark.parametrize("project", PROJECTS, ids=lambda project: project.name)
def test_recorded_commands(project, folder, cli):
    shutil.copytree(project, folder, dirs_exist_ok=True)
    for entry in json.loads((project / "expected.json").read_text("utf-8")):
        done = cli(*entry["args"])
        assert done.code == entry["exit"], (entry["args"], done.err)
        document = done.json if entry.get("expect") else None
        for path, wanted in entry.get("expect", {}).items():
            assert pick(document, path) == pytest.approx(wanted, abs=1e-9), (entry["args"], path)
