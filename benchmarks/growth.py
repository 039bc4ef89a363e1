"""Each command at a usual size and at ten times that. None may grow faster than its job.

usage: python benchmarks/growth.py [decisions|text|records|traces ...]
"""

import json
import random
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import Cost, measure, workload

DRIFTGATE = [sys.executable, "-m", "driftgate"]
# Ten times the work, with room for sorting and for a busy machine.
MOST_GROWTH = 13
APP = "import driftgate\n\ndef answer(text):\n    return text\n"
TRACED = """
import sys, driftgate
driftgate.init(agent_name="host")
lookup = driftgate.tool(lambda order: {"state": "shipped"})
answer = driftgate.trace(lambda question: lookup("A-1")["state"])
for _ in range(int(sys.argv[1])):
    answer("Where is my order?")
sys.exit(0 if driftgate.flush(600) else 2)
"""


def decisions(folder: Path, size: int, seed: int) -> Iterator[str]:
    workload("decisions", folder, size, seed)
    yield from ("validate", "test decguard.yaml -o a.json", "test decguard.yaml --repeats 3", "run", "baseline pin")
    yield from ("run -o b.json", "diff a.json b.json -c decguard.yaml", "fuzz decguard.yaml -o f.json", "replay f.json")
    yield from (f"report a.json -f {name}" for name in ("terminal", "markdown", "junit", "github", "html"))
    yield from ("list", "history --case c1", "db rebuild")
    yield "python: driftgate.test('decguard.yaml', backend=lambda _, labels: dict(zip(labels, [1, 0, 0, 0])))"
    yield "python: driftgate.load_report('f.json')"


def text(folder: Path, size: int, seed: int) -> Iterator[str]:
    workload("golden", folder, size, seed)
    yield from ("run -f json -o r.json", "baseline pin", "run", "history", "scaffold --from-run r.json")
    (folder / "app.py").write_text(APP)
    rows = (f"c{n},Order {n} ships in {n % 9} days,Order {n} ships in {n % 7} days\n" for n in range(size))
    (folder / "cases.csv").write_text("id,input,expected\n" + "".join(rows))
    backend = {"provider": "python", "function": "app:answer"}
    contract = {"backend": backend, "backends": {"b": backend}, "dataset": "cases.csv", "evaluators": ["factuality"]}
    (folder / "c.json").write_text(json.dumps(contract | {"properties": {"casing": {"max_flip_rate": 0}}}))
    yield from ("test c.json --cache", "compare c.json", "fuzz c.json")


def records(folder: Path, size: int, seed: int) -> Iterator[str]:
    workload("records", folder, size, seed)
    yield "check decguard.yaml -d production.jsonl -o a.json"
    yield from ("check decguard.yaml -d production.jsonl --baseline a.json", "report a.json")


def traces(folder: Path, size: int, seed: int) -> Iterator[str]:
    def ask(line: str) -> dict:
        command = [*DRIFTGATE, *line.split(), "-f", "json"]
        return json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)

    workload("traces", folder, size, seed)
    (folder / "app.py").write_text(APP)
    old = ask("manifests register v1.json")["manifest_id"]
    yield "traces import traces.jsonl"
    new = ask("manifests register v2.json")["manifest_id"]
    pair = f"--old-manifest-id {old} --new-manifest-id {new}"
    yield from ("traces list", "traces stats", "traces export -o all.jsonl")
    yield from ("regression-check --agent bench --candidate v2.json", "compat-check --agent bench")
    yield from (f"repair preview {pair}", f"repair apply {pair}", "scaffold --from-traces --agent bench")
    yield f"replay run {ask(f'replay create --agent bench --limit {size // 50}')['id']} --agent-fn app:answer"
    ask("evaluators add --template tool_args_valid")
    ask("datasets create d --agent-name bench")
    yield from ("evaluators run", "datasets build d", "datasets pull d -o d.jsonl", "datasets pull d -o d.parquet")
    yield "traces prune --older-than-days 10"
    (folder / "traced.py").write_text(TRACED)
    yield f"python: import sys; sys.argv[1:] = [{size // 10}]; import traced"


def costs(scenario, size: int) -> Iterator[tuple[str, Cost]]:
    with tempfile.TemporaryDirectory() as scratch:
        for line in scenario(Path(scratch), size, random.randrange(10**6)):
            code = line.removeprefix("python: ")
            command = (
                [*DRIFTGATE, *shlex.split(line)]
                if code == line
                else [sys.executable, "-c", f"import driftgate; {code}"]
            )
            yield line, measure(command, Path(scratch))


USUAL = {decisions: 2_000, text: 1_000, records: 20_000, traces: 10_000}

if __name__ == "__main__":
    met = True
    for scenario, size in USUAL.items():
        if scenario.__name__ in (sys.argv[1:] or [scenario.__name__]):
            print(f"{scenario.__name__}, {size:,} and {10 * size:,}")
            for (line, usual), (_, large) in zip(list(costs(scenario, size)), costs(scenario, 10 * size), strict=True):
                growth = max(large.cpu_s / usual.cpu_s, large.peak_mb / usual.peak_mb)
                met &= growth <= MOST_GROWTH
                print(
                    f"  {'met   ' if growth <= MOST_GROWTH else 'MISSED'} {line[:44]:44} {usual} | {large}", flush=True
                )
    sys.exit(not met)
