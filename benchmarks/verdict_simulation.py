#!/usr/bin/env python3
"""How often `run` is right about simulated systems, through the real engine and under default settings."""

import argparse
import json
import random
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scipy import stats

import driftgate
from driftgate.stats.intervals import wilson

FLAKY = [0.98] * 100
COINS = [1.0] * 90 + [0.5] * 10


class System:
    """Answers case N rightly with the chance `rates[N]`."""

    rates: list[float] = []
    dice = random.Random()


async def answer(text: str) -> str:
    return "right" if System.dice.random() < System.rates[int(text)] else "wrong"


@contextmanager
def project(rates: list[float], seed: str) -> Iterator[Path]:
    """A project whose baseline is its first passing run."""
    System.dice.seed(seed)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        contract = {
            "backend": {"provider": "python", "function": f"{__name__}:answer"},
            "evaluators": [{"equals": "right"}],
            "evaluation": {"max_concurrency": 1},
            "cases": [{"id": f"c{number}", "input": str(number)} for number in range(len(rates))],
        }
        (folder / "system.json").write_text(json.dumps(contract))
        (folder / "driftgate.yaml").write_text("contracts: [system.json]")
        while not run(folder, rates).passed:
            pass
        yield folder


def run(folder: Path, rates: list[float]) -> driftgate.RunRecord:
    System.rates = rates
    (record,) = driftgate.run(folder, ci=False).runs
    return record


def false_alarms(rates: list[float], trials: int, runs: int, seed: int) -> list[float]:
    """For each run after the baseline, the share of trials in which it is red."""
    red = [0] * runs
    for trial in range(trials):
        with project(rates, f"{seed}/{trial}") as folder:
            for position in range(runs):
                red[position] += not run(folder, rates).passed
    return [count / trials for count in red]


def broken_cases_named(trials: int, seed: int) -> float:
    caught = 0
    for trial in range(trials):
        with project(FLAKY, f"{seed}/{trial}") as folder:
            broken = sorted(System.dice.sample(range(100), 3))
            record = run(folder, [0 if number in broken else rate for number, rate in enumerate(FLAKY)])
            caught += not record.passed and record.regression.broken == [f"c{number}" for number in broken]
    return caught / trials


def diffuse_drop_caught(trials: int, seed: int) -> float:
    """By the paired test alone, whatever the other gates say."""
    caught = 0
    for trial in range(trials):
        with project([0.95] * 200, f"{seed}/{trial}") as folder:
            caught += any(
                c.gate == "max_significant_drop" and c.status == "fail" for c in run(folder, [0.8] * 200).checks
            )
    return caught / trials


def coverage(n: int) -> float:
    """Exact, averaged over true rates from 0.01 to 0.99."""
    intervals = [wilson(passes / n, n) for passes in range(n + 1)]
    rates = [percent / 100 for percent in range(1, 100)]
    chances = (
        stats.binom.pmf(range(n + 1), n, rate) @ [each.low <= rate <= each.high for each in intervals] for rate in rates
    )
    return sum(chances) / len(rates)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    results = []
    for name, rates in (("100 cases that flake 2%", FLAKY), ("90 steady and 10 that pass half the time", COINS)):
        red = false_alarms(rates, options.trials, 20, options.seed)
        shares = {"first run": red[0], "twentieth run": red[-1], "all twenty": sum(red) / len(red)}
        results += [(f"red with {name}, {which}", share, share <= 0.05) for which, share in shares.items()]
    named, diffuse = broken_cases_named(options.trials, options.seed), diffuse_drop_caught(options.trials, options.seed)
    results += [
        ("3 broken of 100 caught by name", named, named >= 0.95),
        ("95% to 80% over 200 caught", diffuse, diffuse >= 0.9),
    ]
    covered = {n: coverage(n) for n in (20, 100, 1000)}
    results += [(f"interval coverage at n = {n}", share, share >= 0.94) for n, share in covered.items()]
    for title, share, met in results:
        print(f"{'met   ' if met else 'MISSED'} {title}: {share:.1%}")
    return 0 if all(met for _, _, met in results) else 1


if __name__ == "__main__":
    sys.exit(main())
