"""What a release stored opens whole. The files under `fixtures/stored/` are never edited or written again."""

import lzma
import shutil

import pytest
from conftest import ROOT

import driftgate
from driftgate.project.config import load_project
from driftgate.project.workspaces import workspace_of
from driftgate.workspace.runs import ListRuns, list_runs

V1 = ROOT / "tests/fixtures/stored/v1"


@pytest.fixture(autouse=True)
def project(folder, write):
    shutil.copytree(V1 / "contracts", folder / "contracts")
    shutil.copytree(V1 / "runs", folder / ".driftgate/runs")
    write("driftgate.yaml", {"contracts": "contracts/*.yaml"})


def test_run_records():
    passed, failed, fuzzed = map(driftgate.load_report, sorted((V1 / "runs").glob("*.json")))
    assert [record.status for record in (passed, failed, fuzzed)] == ["pass", "fail", "fail"]
    assert (failed.regression.broken, len(fuzzed.properties.pairs)) == (["large-refund"], 32)
    assert driftgate.diff(passed.run_id, failed.run_id).counts.newly_wrong == 1


@pytest.mark.parametrize("source", ["pinned", "last_passing"])
def test_baselines(folder, write, source):
    if source == "last_passing":
        (folder / "contracts/answers.baseline.json").unlink()
    write("shop_agent.py", "def answer(text): return 'No.'")
    outcome = driftgate.run().runs[0].regression
    assert (outcome.baseline_source, len(outcome.broken), outcome.added, outcome.edited) == (source, 10, [], [])


@pytest.mark.parametrize("version", ["0002", "0003"])
def test_the_store(cli, write, version):
    write(".driftgate/store.db", lzma.decompress((V1 / f"store-{version}.db.xz").read_bytes()))
    assert len(cli("traces", "export").out.splitlines()) == 122
    assert len(cli("datasets", "export", "sft").out.splitlines()) == 96
    assert [key["name"] for key in cli("keys", "list", "-f", "json").json["keys"]] == ["old"]
    assert cli("evaluators", "run", "-f", "json").json["traces_scored"] == 0
    assert len(workspace_of(load_project()).call(list_runs, ListRuns()).runs) == 1
    assert cli("repair", "undo", "fb4a880a").code == 0
    report = cli("compat-check", "--agent", "support", "-f", "json").json
    assert [report[verdict] for verdict in ("keep", "repair", "replay", "drop")] == [66, 46, 8, 0]
