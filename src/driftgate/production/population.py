"""A stream of records, checked and tallied by segment."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from driftgate.contracts.decisions import Decision
from driftgate.contracts.gates import Production
from driftgate.contracts.settings import normal_key
from driftgate.errors import DriftgateError, InvalidResponse, field_fault
from driftgate.files.json_text import parse
from driftgate.production.records import Normaliser, Record, decode_record, record_from
from driftgate.production.tally import Tally
from driftgate.redaction import cannot_segment, is_hidden

# Small enough for a batch to stay in the processor's cache.
_BATCH = 1000
_MAX_FAULTS_KEPT = 1000
# Values keep their JSON type, so that 1, 1.0, true and "1" are four segments. This is also their order.
_TYPES = {kind: rank for rank, kind in enumerate((type(None), bool, float, int, str))}

# A row's line, and the row: JSON text, or values already parsed.
Row = tuple[int, Any]
SegmentValue = tuple[int, Any]


def segment_value(value: Any) -> SegmentValue:
    return _TYPES[type(value)], value


class Population:
    """`faults` has the line and the cause of rows that were left out; `keep` is given each batch of the others."""

    def __init__(
        self,
        rows: Iterable[Row],
        decision: Decision,
        tolerance: float,
        config: Production,
        keep: Callable[[list[Record]], None] | None = None,
    ) -> None:
        self.n_invalid = 0
        self.faults: list[tuple[int, str]] = []
        self._keys = config.segments
        self._spellings = {normal_key(name): name for name in (*decision.all_labels, *config.segments)}
        self._normalise = Normaliser(decision, tolerance, any_selection=config.any_selection)
        self._cells: defaultdict[tuple[SegmentValue, ...], Tally] = defaultdict(Tally)
        numbered = enumerate(rows, 1)
        while batch := list(islice(numbered, _BATCH)):
            self._add(batch, keep)
        for cell, tally in self._cells.items():
            tally.sort()
            for key, (_, value) in zip(self._keys, cell, strict=True):
                if is_hidden(key, value):
                    raise DriftgateError(cannot_segment(key))

    def _add(self, batch: list[tuple[int, Row]], keep: Callable[[list[Record]], None] | None) -> None:
        records = []
        groups = defaultdict(list)
        keys = self._keys
        normalise = self._normalise
        for position, (line, row) in batch:
            try:
                try:
                    record = decode_record(row)
                except (ValueError, TypeError, RecursionError):
                    record = record_from(parse(row) if isinstance(row, bytes | str) else row, self._spellings)
                normalise(record, position)
                metadata = record.metadata or {}
                cell: tuple[SegmentValue, ...] = ()
                for key in keys:
                    if (rank := _TYPES.get(type(value := metadata.get(key)))) is None:
                        raise ValueError(f"metadata.{key} is a list or an object, and cannot name a segment")
                    cell += ((rank, value),)
            except (ValueError, InvalidResponse) as error:
                self.n_invalid += 1
                if len(self.faults) < _MAX_FAULTS_KEPT:
                    self.faults.append((line, field_fault(error)))
                continue
            groups[cell].append(record)
            records.append(record)
        for cell, members in groups.items():
            self._cells[cell].add(members)
        if keep:
            keep(records)

    @property
    def tallies(self) -> list[Tally]:
        return list(self._cells.values())

    def segments(self) -> Iterator[tuple[str, Any, list[Tally]]]:
        for index, key in enumerate(self._keys):
            groups = defaultdict(list)
            for cell, tally in self._cells.items():
                groups[cell[index]].append(tally)
            for rank, value in sorted(groups, key=lambda group: (group[0], repr(group[1]))):
                yield key, value, groups[rank, value]
