"""A contract's cases, from its `dataset` file or its `cases` list."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from driftgate.contracts.cases import BadCase, Case, CaseMaker
from driftgate.contracts.contract import Contract
from driftgate.contracts.rows import is_table, read_rows
from driftgate.contracts.settings import Block, Reader
from driftgate.errors import InvalidInput
from driftgate.files.documents import Document
from driftgate.files.json_text import encode, plain
from driftgate.files.text import digest_of

DatasetSource = str | os.PathLike[str] | Sequence[Mapping[str, Any]]


class Dataset(msgspec.Struct, frozen=True):
    cases: list[Case]
    path: Path | None
    digest: str
    rows: Block
    # The row that each case came from, by id.
    positions: dict[str, int]

    @classmethod
    def empty(cls) -> "Dataset":
        """For a job that is handed its inputs one at a time."""
        return cls([], None, "", Block(None, Document("input", None), ()), {})

    def place_of(self, case: Case) -> Block:
        return self.rows.inner(None, self.positions[case.id])


def read_dataset(contract: Contract, source: DatasetSource | None, reader: Reader) -> Dataset | None:
    """The cases of `source`, or else of the contract. None if there are none to read."""
    terms = contract.terms
    if source is None and terms.dataset:
        source = contract.folder / terms.dataset
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    with reader.collecting():
        if path:
            rows, digest = read_rows(path, reader)
        elif source is not None:
            try:
                listed = plain(source)
            except TypeError as error:
                raise InvalidInput.at("dataset", None, f"expected a path or a list of cases: {error}") from error
            rows = Block(listed, Document("dataset", listed), ())
            digest = digest_of(encode(listed))
        elif terms.cases:
            rows = terms.cases
            digest = digest_of(encode(terms.cases.value))
        else:
            return None
        dataset = Dataset([], path, digest, rows, {})
        _fill(dataset, CaseMaker(terms.decision, from_table=bool(path and is_table(path))), reader)
        return dataset
    return None


def _fill(dataset: Dataset, maker: CaseMaker, reader: Reader) -> None:
    rows, positions = dataset.rows, dataset.positions
    if not rows.value:
        if not rows.document.faults:
            reader.refuse(rows, "there are no cases, so nothing would be measured")
        return
    if not isinstance(rows.value, list):
        reader.refuse(rows, "expected a list of cases")
        return
    for index, row in enumerate(rows.value):
        try:
            case = maker.make(row, index + 1)
        except BadCase as bad:
            for key, message in bad.faults:
                reader.refuse(rows.inner(None, index, *filter(None, [key])), message)
            continue
        if (first := positions.setdefault(case.id, index)) == index:
            dataset.cases.append(case)
        else:
            reader.refuse(rows.inner(None, index, "id"), f"'{case.id}' is also the id of case {first + 1}; change one")
    if maker.extra_columns:
        reader.notices.append(f"{rows.document.name}: kept as metadata: {', '.join(maker.extra_columns)}.")
    if not maker.is_text:
        reader.notices += _contradictions(dataset.cases)
    # The rows have become cases, and a large file should not stay in memory twice.
    rows.value = rows.document.value = None


def _contradictions(cases: list[Case]) -> list[str]:
    first: dict[str | bytes, Case] = {}
    clashes = []
    for case in cases:
        if case.expected is not None:
            other = first.setdefault(
                case.input if type(case.input) is str else encode(case.input, sort_keys=True), case
            )
            if other.expected != case.expected:
                clashes.append(f"{other.id} and {case.id}")
    more = f", and {len(clashes) - 5:,} more" if len(clashes) > 5 else ""
    return [f"The same input has different labels in: {'; '.join(clashes[:5])}{more}."] if clashes else []
