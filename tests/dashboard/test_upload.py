"""`run --upload`, and uploaded runs beside the server's own."""

import contextlib
import json
import re
import socket

import pytest
from dashboard_kit import Visitor, listed, serving, text_in
from regtrace import LYON, case, write_project
from stores import postgres_database
from test_history import legacy_run

import driftgate

CONTRACT = {"name": "answers", "evaluators": ["equals"], "cases": [{"input": "q", "expected": "a", "output": "a"}]}


@pytest.fixture
def project(write):
    write("ci/driftgate.yaml", {"contracts": ["c.json"]})
    return write("ci/c.json", CONTRACT).parent


@pytest.mark.parametrize("store", [contextlib.nullcontext, postgres_database])
def test_an_uploaded_run_shows_beside_the_others(cli, write, folder, project, store):
    own = driftgate.test(write("team/c.json", CONTRACT))
    write("ci/c.json", CONTRACT | {"cases": [CONTRACT["cases"][0] | {"output": "b"}]})
    with store() as url, serving(folder / "team", url) as server, Visitor(server.url) as visitor:
        done = cli("run", "--upload", "--base-url", server.url, "--api-key", server.keys["ingest"], cwd=project)
        address = re.search(r"answers is at (\S+)", done.out)[1]
        assert (done.code, listed(visitor.sign_in(server.keys["member"]).page(address))) == (1, [("failed", "case-1")])
        assert re.search(r"fail answers .* upload .* pass answers .* local test", text_in(visitor.page("/")))
        assert "local test" not in visitor.page("/", status="fail")
        run_id = address.rpartition("/")[2]
        assert listed(visitor.page("/compare", old=own.run_id, new=run_id)) == [("broken", "case-1")]

        record = server.api("GET", f"/runs/{run_id}")
        assert server.api("POST", "/runs", record) == {"run_id": run_id, "is_new": False}
        server.api("POST", "/runs", record | {"notices": ["another"]}, status=409)
        for change in ({"status": "pass", "exit_code": 0}, {"run_id": "../x"}, {"results": []}, {"format_version": 9}):
            server.api("POST", "/runs", record | {"run_id": "other"} | change, status=400)
        assert [run["run_id"] for run in server.api("GET", "/runs", contract="answers")["runs"]] == [run_id]
        server.api("DELETE", f"/runs/{run_id}")
        assert visitor.get(address).status_code == 404

        server.load_support()
        assert "Where is order A-100?" in visitor.page("/traces", q="a-100", source_type="production")
        assert "support-agent" in visitor.page("/agents")


def test_a_regtrace_project_shows_its_old_runs_and_uploads_new_ones(cli, write, folder):
    write_project(write, {"qa": [case(1, LYON)]})
    write(".regtrace/runs/run_20260101_aaaaaa.json", legacy_run("run_20260101_aaaaaa", "2026-01-01T10:00:00Z", True))
    write(".regtrace/runs/broken.json", "{")
    with serving(folder) as server, Visitor(server.url) as visitor:
        done = cli("run", "--upload", "--format", "html", env=server.env)
        assert (done.code, listed(done.out)) == (1, [("failed", "q1")])
        (uploaded,) = server.api("GET", "/runs")["runs"]
        assert visitor.sign_in(server.keys["member"]).page("/").count("<a data-row") == 2
        assert listed(visitor.page("/runs/run_20260101_aaaaaa")) == [("passed", "q1")]
        assert listed(visitor.page("/compare", old="run_20260101_aaaaaa", new=uploaded["run_id"])) == [("broken", "q1")]


def test_a_failed_upload_is_exit_2_and_keeps_the_report(cli, project):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {"DRIFTGATE_BASE_URL": f"http://127.0.0.1:{closed.getsockname()[1]}", "DRIFTGATE_API_KEY": "key-1234567"}
        done = cli("run", "--upload", "-o", "r.json", cwd=project, env=env)
    assert (done.code, "error: cannot upload answers: cannot reach" in done.err) == (2, True)
    assert "1 contract passed; the upload failed" in done.out
    assert json.loads((project / "r.json").read_bytes())["exit_code"] == 2
    assert driftgate.load_report(project / "r.json").runs[0].passed


def test_an_upload_that_cannot_work_is_refused_before_the_run(cli, project):
    for arguments, said in ((["--upload"], "needs a server"), (["--base-url", "http://127.0.0.1:1"], "needs --upload")):
        done = cli("run", *arguments, cwd=project)
        assert (done.code, said in done.err) == (2, True)
    assert not list(project.glob(".driftgate/runs/*"))


def test_agents_are_checked_on_the_server_that_is_uploaded_to_and_an_outage_arrives(cli, write, folder, project):
    write("ci/driftgate.yaml", {"contracts": ["c.json"], "agents": {"support-agent": "agent.json"}})
    write("ci/agent.json", {"agent_name": "support-agent", "tools": [{"name": "other"}]})
    write("ci/down.py", "def answer(text): raise OSError")
    write("ci/c.json", CONTRACT | {"backend": {"provider": "python", "function": "down:answer"}})
    (folder / "team").mkdir()
    with serving(folder / "team") as server:
        server.load_support()
        flags = ("--upload", "--base-url", server.url, "--api-key", server.keys["member"])
        done = cli("run", *flags, "-f", "json", cwd=project)
        assert (done.code, done.json["agents"][0]["structural_severity"]) == (2, "high")
        assert [run["status"] for run in server.api("GET", "/runs")["runs"]] == ["fail"]
