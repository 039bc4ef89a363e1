"""How long the dashboard's pages take, from request to last byte, on large runs and a large store.

The server keeps the two runs last looked at, so `first` is what opening a run costs, and the median is paging on.

usage: python benchmarks/pages.py [CASES [TRACES]]
"""

import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from harness import workload

DRIFTGATE = [sys.executable, "-m", "driftgate"]
TARGET_MS = 300
ROUNDS = 5


def run(folder: Path, *arguments: str) -> dict:
    done = subprocess.run([*DRIFTGATE, *arguments, "--format", "json"], cwd=folder, capture_output=True, check=False)
    assert done.returncode < 2, done.stderr
    return json.loads(done.stdout)


def fill(folder: Path, cases: int, traces: int) -> None:
    for seed in (1, 2):
        workload("decisions", folder, cases, seed)
        run(folder, "test", "decguard.yaml")
    workload("traces", folder, traces, 1)
    old = run(folder, "manifests", "register", "v1.json")["manifest_id"]
    subprocess.run([*DRIFTGATE, "traces", "import", "traces.jsonl"], cwd=folder, capture_output=True, check=True)
    check = run(folder, "regression-check", "--agent-name", "bench", "--candidate", "v2.json")
    run(folder, "repair", "apply", "--old-manifest-id", old, "--new-manifest-id", check["candidate_manifest_id"])
    run(folder, "replay", "create", "--agent-name", "bench")


def measure(folder: Path, url: str) -> bool:
    key = run(folder, "keys", "create", "bench")["key"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def fetch(path: str) -> tuple[float, str]:
        began = time.perf_counter()
        with opener.open(urllib.request.Request(url + path, headers={"Authorization": f"Bearer {key}"})) as reply:
            page = reply.read()
        return 1000 * (time.perf_counter() - began), page.decode()

    def linked(path: str, kind: str) -> list[str]:
        return re.findall(f'data-row href="(/{kind}/[^"]+)"', fetch(path)[1])

    new, old = linked("/", "runs")[:2]
    # After the first visit, the server compiles the other pages' templates.
    time.sleep(2)
    compare, agent = f"/compare?old={old[6:]}&new={new[6:]}", "/agents/bench"
    pages = {
        "runs": "/",
        "one run": new,
        "one run, last page": f"{new}?state=passed&page=900",
        "one run, search": f"{new}?q=ticket+49999",
        "two runs": compare,
        "two runs, search": f"{compare}&q=ticket+49999",
        "traces": "/traces",
        "traces, oldest page": "/traces?before=100",
        "traces, filter that none passes": "/traces?quality=fail",
        "traces, by source": "/traces?source_type=production&agent_name=bench",
        "traces, common word": "/traces?q=refund",
        "traces, absent word (one stretch)": "/traces?q=zebra",
        "one trace": linked("/traces", "traces")[0],
        "agents": "/agents",
        "one agent": agent,
        "impact report": linked(agent, "checks")[0],
        "manifest diff": linked(f"{agent}?tab=manifests", "manifests")[0],
        "compatibility": f"{agent}?tab=compatibility",
        "repair preview": f"{agent}?tab=compatibility&preview=true",
        "repair": linked(f"{agent}?tab=repairs", "repair")[0],
        "replay": linked(f"{agent}?tab=replays", "replays")[0],
    }
    met = True
    for name, path in pages.items():
        times = [fetch(path)[0] for _ in range(ROUNDS)]
        met &= (median := statistics.median(times)) < TARGET_MS
        print(f"  {name:<36}{median:6.0f} ms   first {times[0]:4.0f}{'   TOO SLOW' * (median >= TARGET_MS)}")
    print(f"  {'compatibility, on request of all':<36}{fetch(f'{agent}?tab=compatibility&whole=true')[0]:6.0f} ms")
    return met


def serve_and_measure(folder: Path) -> bool:
    command = [*DRIFTGATE, "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            return measure(folder, next(line for line in server.stdout if line.startswith("Serving")).split()[-1])
        finally:
            server.terminate()


if __name__ == "__main__":
    sizes = [*map(int, sys.argv[1:]), *(50_000, 1_000_000)[len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as scratch:
        fill(Path(scratch), *sizes)
        print(f"{sizes[0]:,} cases a run, {sizes[1]:,} traces")
        sys.exit(not serve_and_measure(Path(scratch)))
