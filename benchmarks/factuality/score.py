"""Prints how often `factuality` agrees with the labels of answer pairs.

python benchmarks/factuality/score.py [PAIRS.jsonl ...] [--judge MODEL] [--misses]
"""

import argparse
import json
from collections import Counter
from pathlib import Path

from driftgate.evaluators.facts import compare, settle
from driftgate.providers.nli import NliModel


def report(title: str, pairs: list[dict], findings: list, show_misses: bool) -> None:
    misses = [(p, f) for p, f in zip(pairs, findings, strict=True) if (f.outcome == "agrees") != p["correct"]]
    totals, missed = Counter(p["correct"] for p in pairs), Counter(p["correct"] for p, _ in misses)
    accuracy = 1 - (missed[True] / totals[True] + missed[False] / totals[False]) / 2
    print(
        f"{title}: balanced accuracy {accuracy:.3f}, wrong passed {missed[False]}/{totals[False]}, "
        f"right failed {missed[True]}/{totals[True]}, open {sum(f.outcome == 'open' for f in findings)}"
    )
    for pair, finding in misses if show_misses else ():
        print(f"  {pair['id']} {pair['kind']}: {pair['expected_output']!r} / {pair['actual_output']!r}")
        print(f"    {finding.outcome}: {finding.reason}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, default=sorted(Path(__file__).parent.glob("*.jsonl")))
    parser.add_argument("--judge", metavar="MODEL", help="an NLI model, such as facebook/bart-large-mnli")
    parser.add_argument("--misses", action="store_true", help="list the pairs that were judged wrongly")
    args = parser.parse_args()
    model = NliModel(args.judge) if args.judge else None
    for path in args.files:
        pairs = [json.loads(line) for line in path.read_bytes().splitlines()]
        findings = [compare(pair["input"], pair["expected_output"], pair["actual_output"]) for pair in pairs]
        report(f"{path.name}, rules", pairs, findings, args.misses and not model)
        if model:
            report(f"{path.name}, rules and judge", pairs, [settle(f, model) for f in findings], args.misses)


if __name__ == "__main__":
    main()
