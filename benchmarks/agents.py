"""Importing traces and checking a manifest against them, beside one bare pass of `json.loads` over the same file.

usage: python benchmarks/agents.py [TRACES ...]
"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import Cost, measure, side_by_side, verdict, workload

DRIFTGATE = [sys.executable, "-m", "driftgate"]
BARE_PASS = [sys.executable, "-c", "import json\nfor line in open('traces.jsonl', encoding='utf-8'): json.loads(line)"]
CHECK = [*DRIFTGATE, "regression-check", "--agent-name", "bench", "--candidate", "v2.json"]
MILLION = 1_000_000


def run(folder: Path, *arguments: str) -> dict:
    done = subprocess.run([*DRIFTGATE, *arguments, "--format", "json"], cwd=folder, capture_output=True, check=True)
    return json.loads(done.stdout)


def import_afresh(folder: Path) -> Cost:
    shutil.rmtree(folder / ".driftgate", ignore_errors=True)
    run(folder, "manifests", "register", "v1.json")
    return measure([*DRIFTGATE, "traces", "import", "traces.jsonl"], folder)


def bench(folder: Path, size: int, seed: int = 1) -> bool:
    workload("traces", folder, size, seed)
    rounds = 1 if size >= MILLION else 3
    pairs = [(measure(BARE_PASS, folder), import_afresh(folder)) for _ in range(rounds)]
    bare, imported = (Cost(*map(statistics.median, zip(*each, strict=True))) for each in zip(*pairs, strict=True))
    print(f"{size:,} traces\n  bare pass         {bare}\n  traces import     {imported}")
    met = verdict("time", imported.wall_s / bare.wall_s, at_most=6)
    met &= verdict("memory, as a share of 300 MB", imported.peak_mb / 300, at_most=1)
    bare, checked = side_by_side([BARE_PASS, CHECK], folder, rounds)
    print(f"  bare pass         {bare}\n  regression-check  {checked}")
    met &= verdict("time", checked.wall_s / bare.wall_s, at_most=0.4 if size >= MILLION else 0.7)
    report = run(folder, "compat-check", "--agent-name", "bench")
    expected = json.loads((folder / "expected.json").read_text("utf-8"))
    counts = {name: report[name] for name in expected}
    print(f"  counts            {counts}, {'as' if counts == expected else 'NOT AS'} expected")
    return met and counts == expected


if __name__ == "__main__":
    results = []
    for size in map(int, sys.argv[1:] or ["200000"]):
        with tempfile.TemporaryDirectory() as scratch:
            results.append(bench(Path(scratch), size))
    sys.exit(not all(results))
