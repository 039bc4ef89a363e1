"""Timing whole processes side by side."""

import contextlib
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.wall_s:.2f} s, {self.cpu_s:.2f} s CPU, {self.peak_mb:.0f} MB"


def measure(command: list, folder: Path) -> Cost:
    started = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        sys.exit(f"{command} ended with {process.returncode} in {folder}")
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def side_by_side(commands: list[list], folder: Path, rounds: int) -> list[Cost]:
    """The median cost of each command. They take turns, so that a busy moment hits all alike."""
    costs = [[measure(command, folder) for command in commands] for _ in range(rounds)]
    return [Cost(*map(statistics.median, zip(*each, strict=True))) for each in zip(*costs, strict=True)]


def workload(kind: str, folder: Path, size: int, seed: int, *options: str) -> Path:
    command = [sys.executable, HERE / "workloads.py", kind, folder, str(size), "--seed", str(seed), *options]
    subprocess.run(command, check=True)
    return folder


@contextlib.contextmanager
def model_server(*options: str) -> Iterator[str]:
    command = [sys.executable, HERE / "model_server.py", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def verdict(what: str, ratio: float, *, at_least: float | None = None, at_most: float | None = None) -> bool:
    met = ratio >= at_least if at_least else ratio <= at_most
    target = f"at least {at_least:g}" if at_least else f"at most {at_most:g}"
    print(f"    {'met   ' if met else 'MISSED'} {what}: {ratio:.2f}x (target: {target}x)", flush=True)
    return met
