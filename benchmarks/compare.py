#!/usr/bin/env python3
"""Time Driftgate beside its peers, and print each speed target as a ratio from this one run."""

import argparse
import compileall
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import agents
from harness import HERE, Cost, measure, model_server, side_by_side, verdict, workload

DRIFTGATE = Path(sys.executable).with_name("driftgate")


class Rows:
    def __init__(self, peers: Path, folder: Path, seed: int) -> None:
        self._decguard = peers.resolve() / "bin" / "decguard"
        self._folder = folder
        self._seed = seed

    def _time(self, title: str, commands: dict[str, list], rounds: int) -> list[Cost]:
        print(title, flush=True)
        costs = side_by_side(list(commands.values()), self._folder, rounds)
        for name, cost in zip(commands, costs, strict=True):
            print(f"    {name}: {cost}")
        return costs

    def _both(self, *arguments: str) -> dict[str, list]:
        return {"driftgate": [DRIFTGATE, *arguments], "decguard": [self._decguard, *arguments]}

    def _offline(self, title: str, arguments: list[str], *, faster: float, memory: float) -> bool:
        ours, theirs = self._time(title, self._both(*arguments), 3)
        return verdict("speed", theirs.wall_s / ours.wall_s, at_least=faster) & verdict(
            "memory", ours.peak_mb / theirs.peak_mb, at_most=memory
        )

    def small(self) -> bool:
        workload("decisions", self._folder, 10, self._seed)
        commands = self._both("test", "decguard.yaml") | {"driftgate --help": [DRIFTGATE, "--help"]}
        ours, theirs, usage = self._time("test, 10 cases", commands, 15)
        return verdict("time", ours.wall_s / theirs.wall_s, at_most=1) & verdict(
            "--help", usage.wall_s / theirs.wall_s, at_most=0.5
        )

    def large(self) -> bool:
        workload("decisions", self._folder, 50_000, self._seed)
        return self._offline("test -o, 50,000 cases", ["test", "decguard.yaml", "-o", "r.json"], faster=5, memory=0.5)

    def diff(self) -> bool:
        """The same cases, on a model that has changed its mind about one label."""
        workload("decisions", self._folder, 50_000, self._seed)
        contract = self._folder / "decguard.yaml"
        for name in ("before.json", "after.json"):
            measure([self._decguard, "test", contract, "-o", name], self._folder)
            contract.write_text(
                contract.read_text().replace('"contains": "billing"', '"contains": "billing, ticket 1"')
            )
        arguments = ["diff", "before.json", "after.json", "-c", "decguard.yaml"]
        return self._offline("diff of two reports of 50,000 cases", arguments, faster=6, memory=0.5)

    def fuzz(self) -> bool:
        workload("decisions", self._folder, 10_000, self._seed)
        return self._offline("fuzz -o, 10,000 cases", ["fuzz", "decguard.yaml", "-o", "r.json"], faster=4, memory=0.5)

    def check(self) -> bool:
        workload("records", self._folder, 200_000, self._seed)
        arguments = ["check", "decguard.yaml", "-d", "production.jsonl"]
        return self._offline("check, 200,000 records", arguments, faster=10, memory=1 / 3)

    def text(self) -> bool:
        workload("golden", self._folder, 10_000, self._seed)
        load = [sys.executable, "-c", "import yaml; yaml.load(open('golden-sets/qa.yaml'), yaml.CSafeLoader)"]
        ours, floor = self._time(
            "run, 10,000 recorded text cases", {"driftgate": [DRIFTGATE, "run"], "PyYAML alone": load}, 5
        )
        return verdict("time over PyYAML's load", ours.wall_s / floor.wall_s, at_most=1.4)

    def _live(self, calls: int, in_flight: int, rounds: int) -> list[Cost]:
        with model_server("--latency-ms", "50") as url:
            workload("decisions", self._folder, calls, self._seed, "--url", url, "--concurrency", str(in_flight))
            bare = {"bare client": [sys.executable, HERE / "bare_client.py", url, str(calls), str(in_flight)]}
            title = f"{calls:,} live calls of 50 ms, {in_flight} at once"
            return self._time(title, self._both("test", "decguard.yaml") | bare, rounds)

    def live(self) -> bool:
        ours, theirs, bare = self._live(2_000, 20, 3)
        return verdict("time over the bare client's", ours.wall_s / bare.wall_s, at_most=1.05) & verdict(
            "CPU", ours.cpu_s / theirs.cpu_s, at_most=0.5
        )

    def wide(self) -> bool:
        ours, theirs, _ = self._live(20_000, 256, 1)
        return verdict("speed", theirs.wall_s / ours.wall_s, at_least=6)

    def traces(self) -> bool:
        return agents.bench(self._folder, 200_000, self._seed)

    def million(self) -> bool:
        return agents.bench(self._folder, agents.MILLION, self._seed)

    def otlp(self) -> bool:
        print("OTLP spans stored a second", flush=True)
        postgres = filter(None, [os.environ.get("BENCH_POSTGRES")])
        return subprocess.run([sys.executable, HERE / "server.py", *postgres], check=False).returncode == 0


def main() -> int:
    names = [name for name in vars(Rows) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of: {' '.join(names)} (default: all)")
    parser.add_argument("--peers", type=Path, required=True, help="a virtual environment with the peers installed")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    # pip has compiled the peers, and an editable install is not compiled.
    compileall.compile_dir(HERE.parent / "src", quiet=1)
    print(f"seed {options.seed}")
    met = True
    for name in options.rows or names:
        with tempfile.TemporaryDirectory() as folder:
            met &= getattr(Rows(options.peers, Path(folder), options.seed), name)()
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
