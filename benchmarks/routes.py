"""Each route of the server, with a usual store and request and with ten times those, in the server's CPU time.

usage: python benchmarks/routes.py [TRACES]
"""

import itertools
import json
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
import urllib.parse
import urllib.request
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

from growth import DRIFTGATE, MOST_GROWTH
from harness import measure, workload
from server import export_request

from driftgate.workspace.operations import OPERATIONS

# Less than this is not told from noise.
FLOOR_MS = 5
MOST_GROWTH_OF_ONE_THING = 3
ROUNDS = 5


class Judge(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        ruling = json.dumps({"reason": "Fine.", "pass": True, "score": 1, "confidence": 1})
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": ruling}, "finish_reason": "stop"}]}).encode())


class Bench:
    def __init__(self, server: subprocess.Popen) -> None:
        printed = "".join(server.stdout.readline() for _ in range(3))
        self._key, self._url, self._pid = re.search(r"dai_sk_\w+", printed)[0], printed.split()[-1], server.pid
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        # By label: milliseconds, and whether the job itself grows.
        self.costs: dict[str, tuple[float, bool]] = {}

    def _cpu_ms(self) -> float:
        # Linux's clock of another process's CPU time.
        return 1000 * time.clock_gettime(~self._pid << 3 | 2)

    def send(self, label: str, method: str, path: str, body: bytes | None, kind: str, *, grows: bool) -> bytes:
        headers, before = {"Authorization": f"Bearer {self._key}", "Content-Type": kind}, self._cpu_ms()
        with self._opener.open(urllib.request.Request(self._url + path, body, headers, method=method)) as reply:
            data = reply.read()
        self.costs[label] = min((self._cpu_ms() - before, grows), self.costs.get(label, (float("inf"), grows)))
        return data

    def call(self, label: str, *, grows: bool, **fields: Any) -> Any:
        """The label starts with an operation's name."""
        operation = OPERATIONS[label.split(",", maxsplit=1)[0]]
        path = "/api/v1" + operation.path.format_map({name: fields.pop(name) for name in operation.path_fields})
        if operation.has_body:
            body = json.dumps(fields[operation.body] if operation.body else fields).encode()
        else:
            body, path = None, f"{path}?{urllib.parse.urlencode(fields)}"
        data = self.send(label, operation.method, path, body, "application/json", grows=grows)
        return None if operation.row_type else json.loads(data)

    def one(self, label: str, **fields: Any) -> Any:
        """A job that does not depend on how much is stored."""
        return self.call(label, grows=False, **fields)

    def many(self, label: str, **fields: Any) -> Any:
        return self.call(label, grows=True, **fields)


def sending(bench: Bench, rows: Callable[[int], list[dict]], size: int) -> None:
    for name in ("send_traces", "import_traces", "ingest_traces"):
        bench.many(name, traces=rows(size))
    lines = "\n".join(map(json.dumps, rows(size)))
    form = f'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n{lines}\r\n--x--\r\n'.encode()
    bench.send("upload_traces", "POST", "/api/v1/traces/import", form, "multipart/form-data; boundary=x", grows=True)
    spans = export_request(random.Random(rows(1)[0]["id"]), size // 4)
    bench.send("export_spans", "POST", "/v1/traces", spans, "application/x-protobuf", grows=True)
    span = {"name": "run", "parent_id": None, "started_at": 1, "ended_at": 2, "attributes": {"gen_ai.agent.name": "a"}}
    bench.many("ingest_spans", spans=[span | {"trace_id": row["id"], "id": "1"} for row in rows(size)])


def traces(bench: Bench, ids: list[str], rows: Callable[[int], list[dict]]) -> None:
    trace, scores = {"trace_id": ids[0]}, [{"name": "fine", "score": 1}]
    bench.one("send_trace", trace=rows(1)[0])
    for name in ("show_trace", "show_scores", "break_scores_down", "decide_trace"):
        bench.one(name, **trace)
    bench.one("show_trace, by prefix", trace_id=ids[0][:13])
    bench.one("push_scores", scores=scores, **trace)
    bench.one("annotate_trace", score=1, **trace)
    bench.many("push_score_batch", items=[{"trace_id": each, "scores": scores} for each in ids])
    bench.many("decide_traces", trace_ids=ids)
    bench.many("mark_test_cases", trace_ids=ids)
    # These count what they list.
    bench.many("list_traces")
    bench.many("list_traces, of an agent", agent_name="bench", limit=1)
    bench.many("list_traces, of a rare agent", agent_name="a", limit=1)
    for name in ("trace_stats", "score_stats", "list_agents"):
        bench.many(name)
    bench.many("prune_traces, dry", older_than_days=19, dry_run=True)


def settings(bench: Bench, manifest: dict, old: str, new: str) -> None:
    bench.one("register_manifest", manifest=manifest)
    for name in ("show_manifest", "export_contract", "diff_with_parent"):
        bench.one(name, manifest_id=new)
    bench.one("diff_manifests", old=old, new=new)
    bench.one("promote_manifest", manifest_id=old)
    bench.one("set_policy", policy=bench.one("show_policy"))
    bench.one("register_evaluators", evaluators=[{"name": "own"}])
    bench.one("remove_evaluator", evaluator_id=bench.one("add_evaluator", template_id="json_valid")["id"])
    bench.one("revoke_key", key_id=bench.one("create_key", name="k")["id"])
    for name in ("list_manifests", "list_templates", "list_evaluators", "list_keys"):
        bench.one(name)
    for path in ("/healthz", "/metrics", "/openapi.json", "/api/v1/auth/verify"):
        bench.send(path, "GET", path, None, "application/json", grows=False)


def checks(bench: Bench, old: str, new: str) -> None:
    agent, pair = {"agent_name": "bench"}, {"old_manifest_id": old, "new_manifest_id": new}
    check = bench.many("regression_check", candidate_manifest_id=new, **agent)
    bench.many("regression_traces", candidate_manifest_id=new, **agent)
    for name in ("compat_check", "compat_traces", "report_impact"):
        bench.many(name, **agent)
    bench.many("list_traces, by verdict", eval_verdict="drop")
    bench.many("decide_traces, of a manifest", manifest_id=old)
    bench.many("cases_from_traces", which="affected", candidate_manifest_id=new, **agent)
    bench.many("preview_repair", **pair)
    bench.many("undo_repair", batch_id=bench.many("apply_some_rules", approved_rule_indices=[0], **pair)["batch_id"])
    repair = bench.many("apply_repair", **pair)
    for _ in range(ROUNDS):
        # It lists up to 1,000 traces.
        bench.many("show_check", check_id=check["id"])
        bench.one("list_checks")
        bench.one("show_repair", batch_id=repair["batch_id"])


def replays(bench: Bench, rows: Callable[[int], list[dict]]) -> None:
    batch = bench.many("create_replay", agent_name="bench")
    for name in ("export_prompts", "export_sessions"):
        bench.many(name, agent_name="bench")
    for task in batch["tasks"][:ROUNDS]:
        bench.many("show_replay", batch_id=batch["id"])
        bench.many("list_replays")
        bench.one("show_task", task_id=task["id"])
        bench.one("submit_replay", task_id=task["id"], status="completed", trace=rows(1)[0])
        again = bench.one("send_trace", trace=rows(1)[0])["id"]
        bench.one("link_replay", original_trace_id=task["trace_id"], replayed_trace_id=again)


def datasets(bench: Bench) -> None:
    dataset = {"dataset_id": bench.one("create_dataset", name="d", training_target_agent="bench")["id"]}
    version = bench.many("build_dataset", **dataset)["version_id"]
    for kind in ("jsonl", "parquet"):
        bench.many(f"export_dataset, {kind}", version_id=version, format=kind, **dataset)
    for _ in range(ROUNDS):
        bench.one("show_dataset", **dataset)
        bench.one("list_datasets")


def runs(bench: Bench, record: dict) -> None:
    run = {"run_id": bench.many("upload_run", run=record)["run_id"]}
    bench.one("list_runs")
    bench.many("show_run", **run)
    bench.many("delete_run", **run)


def every_route(bench: Bench, folder: Path, size: int) -> None:
    first, second = (json.loads((folder / f"{name}.json").read_text()) for name in ("v1", "v2"))
    stored = [json.loads(line) for line in (folder / "traces.jsonl").read_text().splitlines()]
    numbers = itertools.count()

    def rows(count: int) -> list[dict]:
        return [row | {"id": f"new-{next(numbers)}"} for row in stored[:count]]

    old = bench.one("register_manifest", manifest=first)["manifest_id"]
    for start in range(0, size, 5000):
        bench.many("ingest_traces, filling", traces=stored[start : start + 5000])
    new = bench.one("register_manifest", manifest=second)["manifest_id"]
    for _ in range(ROUNDS):
        sending(bench, rows, size // 200)
        traces(bench, [row["id"] for row in stored[: size // 200]], rows)
        settings(bench, first, old, new)
        runs(bench, json.loads((folder / "run.json").read_text()))
    checks(bench, old, new)
    replays(bench, rows)
    datasets(bench)
    bench.many("export_traces")
    bench.one("add_evaluator", template_id="json_valid")
    bench.many("run_evaluators", agent_name="bench")
    for row in stored[:ROUNDS]:
        bench.one("evaluate_trace", trace_id=row["id"], evaluator="helpfulness")
    bench.many("prune_traces", older_than_days=10)
    assert set(OPERATIONS) <= {label.split(",")[0] for label in bench.costs}


def costs_at(size: int, seed: int) -> dict[str, tuple[float, bool]]:
    with tempfile.TemporaryDirectory() as scratch, HTTPServer(("127.0.0.1", 0), Judge) as judging:
        threading.Thread(target=judging.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{judging.server_port}"
        folder = workload("traces", workload("decisions", Path(scratch), size // 10, seed), size, seed)
        measure([*DRIFTGATE, "test", "decguard.yaml", "-o", "run.json"], folder)
        judge = {"provider": "openai", "url": url, "model": "m", "price": {"input": 0, "output": 0}}
        (folder / "driftgate.yaml").write_text(json.dumps({"judge": judge}))
        command = [*DRIFTGATE, "serve", "--port", "0"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        with subprocess.Popen(command, cwd=folder, **pipes) as server:
            try:
                every_route(bench := Bench(server), folder, size)
            finally:
                server.terminate()
                judging.shutdown()
    return bench.costs


if __name__ == "__main__":
    size = int(sys.argv[1]) if sys.argv[1:] else 10_000
    usual, large, met = costs_at(size, random.randrange(10**6)), costs_at(10 * size, random.randrange(10**6)), True
    print(f"{'':34}{size:>9,}{10 * size:>12,} traces")
    for label, (before, grows) in sorted(usual.items()):
        growth = large[label][0] / max(before, FLOOR_MS)
        met &= (is_fine := growth <= (MOST_GROWTH if grows else MOST_GROWTH_OF_ONE_THING))
        print(f"{label:34}{before:6.0f} ms{large[label][0]:9.0f} ms{'   GROWS TOO FAST' * (not is_fine)}")
    sys.exit(not met)
