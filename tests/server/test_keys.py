"""Keys and roles, on every route."""

import re

import pytest
import requests
from server_kit import serve_command, serving

from driftgate.workspace.operations import OPERATIONS


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("store")) as served:
        yield served


def test_the_first_start_prints_an_admin_key_once_and_keys_are_stored_hashed(cli, folder):
    with serve_command(folder) as server:
        (admin,) = re.findall(r"dai_sk_\w+", server.printed)
        remotely = ("--base-url", server.url, "--api-key")
        made = cli("keys", "create", "ci", "--role", "member", *remotely, admin).out
        assert re.fullmatch(r"dai_sk_\w+\n", made)
        assert cli("traces", "list", *remotely, made.strip()).code == 0
        assert "Revoked" in cli("keys", "revoke", "ci").out
        refused = cli("traces", "list", *remotely, made.strip())
        assert (refused.code, "revoked" in refused.err) == (2, True)
        server.terminate()
        assert server.wait(30) == 0
    with serve_command(folder) as server:
        assert "dai_sk_" not in server.printed
    assert re.findall(r"(\w+) +(?:admin|member) +2", cli("keys", "list").out) == ["admin", "ci"]
    kept = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert admin.encode() not in kept
    assert made.strip().encode() not in kept


def test_every_route_refuses_no_key_a_revoked_key_and_too_low_a_role(served):
    revoked = served.new_key("admin")
    served.api("DELETE", f"/keys/{revoked.id}")
    paths = served.http.get(f"{served.url}/openapi.json").json()["paths"]
    assert paths.pop("/healthz")
    assert requests.get(f"{served.url}/healthz").json() == {"status": "ok"}
    routes = [(method, path, entry["x-least-role"]) for path in paths for method, entry in paths[path].items()]
    assert {(each.method.lower(), f"/api/v1{each.path}", each.role) for each in OPERATIONS.values()} < set(routes)
    for method, path, least in routes:
        url, roles = served.url + re.sub(r"{\w+}", "x", path), ["ingest", "member", "admin"]

        def status(key, method=method, url=url):
            return served.http.request(method, url, headers={"Authorization": key and f"Bearer {key}"}).status_code

        assert [status(key) for key in (None, revoked.key, "dai_sk_guess")] == [401] * 3, path
        assert all(status(served.keys[role]) == 403 for role in roles[: roles.index(least)]), path
        assert status(served.keys[least]) in (200, 400, 404, 415, 422), path


def test_an_ingest_key_reads_nothing_and_changes_no_baseline(served):
    open_to_it = {(each.method, each.path) for each in OPERATIONS.values() if each.role == "ingest"}
    assert {method for method, _ in open_to_it} == {"POST"}
    reply = served.http.post(
        f"{served.url}/api/v1/manifests?promote=true",
        json={"agent_name": "promoted"},
        headers={"Authorization": f"Bearer {served.keys['ingest']}"},
    )
    assert (reply.status_code, served.api("GET", "/manifests", agent_name="promoted")["total"]) == (403, 0)


def test_a_sender_cannot_replace_the_score_of_an_evaluator_or_a_person(served):
    served.api("POST", "/traces", {"id": "scored", "agent_name": "bot"})

    def statuses(role, source):
        score, headers = {"name": "n", "score": 1}, {"Authorization": f"Bearer {served.keys[role]}"}
        pushes = [{"source": source, "scores": [score]}, {"scores": [score | {"source": source}]}]
        sent = [("scored/eval-scores", push) for push in pushes]
        sent += [("eval-scores", {"items": [push | {"trace_id": "scored"}]}) for push in pushes]
        url = f"{served.url}/api/v1/traces/"
        return {served.http.post(url + path, json=body, headers=headers).status_code for path, body in sent}

    assert [statuses("admin", "evaluator"), statuses("ingest", "built_in")] == [{400}, {400}]
    assert [statuses("ingest", "human"), statuses("member", "human"), statuses("ingest", "ci")] == [{403}, {200}, {200}]


def test_a_sender_cannot_forge_a_score_within_a_trace_or_find_traces_by_prefix(served):
    def post(role, path, body):
        headers = {"Authorization": f"Bearer {served.keys[role]}"}
        return served.http.post(f"{served.url}/api/v1/traces{path}", json=body, headers=headers).status_code

    scores = [{"name": source, "source": source, "score": 1} for source in ("evaluator", "human")]
    for role, sources in (("ingest", {"custom"}), ("member", {"evaluator", "human"})):
        post(role, "", {"id": f"{role}-12", "agent_name": "bot", "eval_scores": scores})
        assert {score["source"] for score in served.api("GET", f"/traces/{role}-12")["eval_scores"]} == sources
    push = {"scores": [{"name": "n", "score": 0}]}
    assert [post(role, "/ingest-1/eval-scores", push) for role in ("ingest", "member")] == [404, 200]


def test_a_key_cannot_make_the_server_run_code_read_a_file_or_call_an_address(served, serve, write):
    service, file = serve(lambda seen: {}), write("secret.json", {"const": "hidden"})
    served.api("POST", "/evaluators", {"template_id": "python", "config": {"function": "os:getcwd"}}, 404)
    served.api("POST", "/evaluators", {"template_id": "json_valid", "config": {"schema": str(file)}}, 400)
    judge = {"provider": "openai", "model": "m", "url": service.url}
    served.api("POST", "/evaluators", {"template_id": "relevance", "config": {"judge": judge}}, 400)
    served.api("POST", "/traces", {"id": "t", "agent_name": "refs", "final_output": "x"})
    served.api("POST", "/traces/t/evaluate", {"evaluator": "relevance", "judge": judge}, 400)
    for reference in (service.url, file.as_uri()):
        candidate = {"agent_name": "refs", "output_schema": {"$ref": reference}}
        served.http.post(f"{served.url}/api/v1/manifests", json={"agent_name": "refs", "tools": ["a"]})
        reply = served.http.post(
            f"{served.url}/api/v1/regression-check", json={"agent_name": "refs", "candidate": candidate}
        )
        assert (reply.status_code < 500, "hidden" in reply.text) == (True, False)
    assert not service.seen
