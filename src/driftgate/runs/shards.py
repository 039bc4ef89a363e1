"""A run in parts: which cases a shard takes, and how it is gated."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec

from driftgate.contracts.gates import Gates, RunGates
from driftgate.errors import DriftgateError
from driftgate.files.json_text import encode
from driftgate.files.text import digest_of
from driftgate.runs.checks import Check
from driftgate.runs.pairs import Pair
from driftgate.runs.record import MAX_SHARDS, Shard

T = TypeVar("T")
G = TypeVar("G", bound=RunGates)

# Limits on a sum over cases. The others are on rates or means, and mean the same for any part.
_ON_TOTALS = ("max_failed_cases", "min_cases", "max_cost_usd")


def read_shard(written: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,5})/(\d{1,5})", written)
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= MAX_SHARDS:
        raise DriftgateError(f"--shard is K/N, with K from 1 to N and N at most {MAX_SHARDS:,}, as in 2/4")
    return int(found[1]), int(found[2])


def part_of(cases: list[T], index: int, count: int) -> list[T]:
    """Dealt out in turn, so that a file sorted by label or by difficulty still gives shards that are alike."""
    if count > len(cases):
        raise DriftgateError(f"{count} shards are more than the {len(cases)} cases; use fewer")
    return cases[index - 1 :: count]


def ids_hash(ids: Iterable[str]) -> str:
    return digest_of(encode(list(ids)))


def share_of(gates: Gates, share: float) -> Gates:
    """The limits for this share of the cases: shards that each keep within theirs cannot add up to too much."""
    if segments := gates.per_segment:
        segments = _scaled(segments, share, min_segment_size=max(1, int(segments.min_segment_size * share)))
    return _scaled(gates, share, per_segment=segments)


def _scaled(gates: G, share: float, **others: Any) -> G:
    totals = {gate: limit * share for gate, limit in gates.limits().items() if gate in _ON_TOTALS}
    return msgspec.structs.replace(gates, **totals, **others)


def unmerged(shard: Shard) -> Check:
    """It never holds, so a shard never says that it passed."""
    said = f"this is shard {shard.index} of {shard.count}; only `driftgate merge` gives the verdict on all cases"
    return Check("min_merged_shards", "warning", "merged_shards", ">=", float(shard.count), 0.0, "warn", said)


def worth_shrinking(failures: Sequence[Pair], most: int) -> set[str]:
    """Shrinking text is dear, so its budget is spread over different cases first."""
    turns = defaultdict[str, Iterator[int]](itertools.count)
    return {pair.id for pair in sorted(failures, key=lambda pair: next(turns[pair.case_id]))[:most]}
