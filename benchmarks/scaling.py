"""What Ray gains and what it costs, on two one-CPU nodes: `python benchmarks/scaling.py [speedup] [overhead]`."""

import json
import os
import sys
import tempfile
from pathlib import Path

from harness import measure, verdict, workload
from ray_cluster import two_nodes

DRIFTGATE = [sys.executable, "-m", "driftgate"]
# So that even two workers need a minute.
ONE_WORKER_S = 135
APP = """
def busy(text):
    total = 0
    for number in range(2_000_000):
        total += number * number % 7
    return text

def instant(text):
    return text
"""


def contract(folder: Path, function: str, size: int) -> list:
    rows = ({"input": f"text {number}", "expected": f"text {number}"} for number in range(size))
    (folder / f"{size}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")
    backend = {"provider": "python", "function": f"app:{function}"}
    path = folder / f"{function}-{size}.json"
    path.write_text(json.dumps({"backend": backend, "dataset": f"{size}.jsonl", "evaluators": ["equals"]}), "utf-8")
    return [*DRIFTGATE, "test", path]


def speedup(folder: Path, ray: list) -> bool:
    trial = measure([*contract(folder, "busy", 20), "--max-concurrency", "1"], folder).cpu_s / 20
    command = contract(folder, "busy", size := round(ONE_WORKER_S / trial))
    one, two = (measure([*command, *ray, "--workers", workers], folder).wall_s for workers in "12")
    print(f"{size:,} cases of {trial * 1000:.0f} ms of CPU: one worker {one:.1f} s, two {two:.1f} s")
    return verdict("two workers against one", one / two, at_least=1.6)


def overhead(folder: Path, ray: list) -> bool:
    one, many = contract(folder, "instant", 1), contract(folder, "instant", 20_000)
    traces = workload("traces", folder / "traces", 20_000, 1)
    measure([*DRIFTGATE, "traces", "import", "traces.jsonl"], traces)
    measure([*DRIFTGATE, "evaluators", "add", "--template", "regex_match", "--config", r"pattern=\d+"], traces)
    for name, command, place in [
        ("1 case", one, folder),
        ("20,000 instant cases, 256 at once", [*many, "--max-concurrency", "256"], folder),
        ("2,000 instant cases, 4 at once", contract(folder, "instant", 2000), folder),
        ("20,000 traces, one rule", [*DRIFTGATE, "evaluators", "run", "--rescore"], traces),
    ]:
        print(f"{name}: here {measure(command, place)}; the driver on Ray {measure(command + ray, place)}", flush=True)
    print(f"1 case with --ray local: {measure([*one, '--ray', 'local'], folder).wall_s:.1f} s")
    return True


if __name__ == "__main__":
    with two_nodes() as cluster, tempfile.TemporaryDirectory() as name:
        os.environ.update(cluster.variables)
        Path(name, "app.py").write_text(APP, "utf-8")
        rows = [{"speedup": speedup, "overhead": overhead}[row] for row in sys.argv[1:] or ("overhead", "speedup")]
        met = [row(Path(name), ["--ray", cluster.address]) for row in rows]
    sys.exit(not all(met))
