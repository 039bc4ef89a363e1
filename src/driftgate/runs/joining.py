"""Putting the shards of a run together again."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from driftgate.errors import DriftgateError
from driftgate.runs.pairs import PropertyRun
from driftgate.runs.record import BackendInfo, Calls, RunRecord, Shard, now
from driftgate.runs.results import CaseResult
from driftgate.runs.shards import ids_hash, worth_shrinking

# A shard's record, and the name by which the user knows it.
Named = tuple[str, RunRecord]


def _shard(record: RunRecord) -> Shard:
    assert record.provenance.shard
    return record.provenance.shard


_MUST_AGREE: dict[str, Callable[[RunRecord], Any]] = {
    "version of Driftgate": lambda run: run.driftgate_version,
    "contract": lambda run: (msgspec.structs.replace(run.contract, path=None), run.requirements, run.warnings),
    "dataset": lambda run: run.dataset.hash,
    "number of shards": lambda run: _shard(run).count,
    "command": lambda run: run.mode,
    "choice of cases": lambda run: (_shard(run).all_cases_hash, _shard(run).whole_is_partial),
    "number of repeats": lambda run: run.evaluation.repeats,
    "seed": lambda run: run.properties and run.properties.seed,
    "choice of properties, or of --minimize": lambda run: (
        run.properties and (run.properties.config, run.properties.fuzz)
    ),
    "backend": lambda run: (run.backend.name, run.backend.provider, run.backend.model),
    "commit": lambda run: run.provenance.commit,
    "backend or judge: the settings, the address or the code differ": lambda run: _shard(run).backends_hash,
}


def _in_order(given: Sequence[Named]) -> list[RunRecord]:
    """The records by their number, if they are exactly the shards of one run."""
    names: dict[int, str] = {}
    for name, record in given:
        if record.provenance.shard is None:
            raise DriftgateError(f"{name} is not a shard's report; make each with `test` or `fuzz` and --shard K/N")
        for what, of in _MUST_AGREE.items():
            if of(record) != of(given[0][1]):
                raise DriftgateError(f"{name} does not go with {given[0][0]}: it has another {what}")
        if (index := _shard(record).index) in names:
            raise DriftgateError(f"shard {index} is given twice: as {names[index]} and as {name}")
        names[index] = name
    count = _shard(given[0][1]).count
    if missing := [str(index) for index in range(1, count + 1) if index not in names]:
        listed = ", ".join(missing[:20]) + (", …" if len(missing) > 20 else "")
        which = f"shard {listed} of {count} is" if len(missing) == 1 else f"shards {listed} of {count} are"
        raise DriftgateError(f"{which} missing, so there is no verdict; run `--shard {missing[0]}/{count}`")
    return sorted((record for _, record in given), key=lambda record: _shard(record).index)


def joined(given: Sequence[Named], run_id: str) -> tuple[RunRecord, list[str]]:
    """The record that one run of all the cases would have made, not yet gated, and that run's notices."""
    records = _in_order(given)
    first = records[0]
    origins = [record.provenance for record in records]
    dealt = itertools.zip_longest(*(record.results for record in records))
    results = [case for turn in dealt for case in turn if case]
    if ids_hash(case.case_id for case in results) != _shard(first).all_cases_hash:
        raise DriftgateError("the shards do not add up to the run's cases; a report was changed after it was written")
    provenance = msgspec.structs.replace(
        first.provenance,
        # History must list it after its shards, or `history_limit` would remove it first.
        started_at=now("microseconds"),
        # Shards run side by side.
        duration_ms=max(origin.duration_ms for origin in origins),
        calls=_total([origin.calls for origin in origins]),
        judges={name: _total([origin.judges[name] for origin in origins]) for name in first.provenance.judges},
        partial=_shard(first).whole_is_partial,
        shard=None,
    )
    whole = msgspec.structs.replace(
        first,
        run_id=run_id,
        created_at=now(),
        backend=_served([record.backend for record in records]),
        provenance=provenance,
        results=results,
        properties=first.properties and _all_pairs([r.properties for r in records if r.properties], results),
    )
    return whole, list(dict.fromkeys(notice for record in records for notice in _shard(record).notices))


def _total(calls: list[Calls]) -> Calls:
    return Calls(*map(sum, zip(*map(msgspec.structs.astuple, calls), strict=True)))


def _served(backends: list[BackendInfo]) -> BackendInfo:
    """A service may have answered different shards with different models, which its details list."""
    details = dict[str, Any]()
    versions = {backend.model_version for backend in backends}
    for backend in backends:
        for key, value in backend.details.items():
            if details.setdefault(key, value) != value and isinstance(value, list):
                details[key] = sorted({*details[key], *value})
    version = versions.pop() if len(versions) == 1 else None
    return msgspec.structs.replace(backends[0], details=details, model_version=version)


def _all_pairs(runs: list[PropertyRun], results: list[CaseResult]) -> PropertyRun:
    properties = {name: place for place, name in enumerate(runs[0].config.enabled())}
    cases = {case.case_id: place for place, case in enumerate(results)}

    def place(item: Any) -> tuple[int, int]:
        return properties[item.property], cases[item.case_id]

    pairs = sorted((pair for run in runs for pair in run.pairs), key=place)
    # Each shard has spent the whole budget for shrinking, so it has shrunk all that one run would, and more.
    for _, failures in itertools.groupby((pair for pair in pairs if pair.violations), lambda pair: pair.property):
        failed = list(failures)
        chosen = worth_shrinking(failed, runs[0].fuzz.max_shrunk_pairs)
        for pair in failed:
            pair.shrunk = pair.shrunk if pair.id in chosen else None
    skipped = sorted((skip for run in runs for skip in run.skipped), key=place)
    framings = {case_id: framing for run in runs for case_id, framing in run.framings.items()}
    return msgspec.structs.replace(runs[0], pairs=pairs, skipped=skipped, framings=framings)
