"""`check`: production records against a contract's `production` gates. No backend is built."""

import codecs
import hashlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from driftgate.contracts.contract import Contract, ContractSource, load_contract
from driftgate.contracts.decisions import Decision
from driftgate.contracts.settings import normal_key
from driftgate.errors import DriftgateError, InvalidInput, Problem
from driftgate.files import json_text
from driftgate.files.json_stream import Spool
from driftgate.files.text import read_text
from driftgate.production.population import Population, Row
from driftgate.production.records import Record
from driftgate.production.report import Analysis, Baseline, CheckReport, RecordsInfo
from driftgate.project.reports import load_report
from driftgate.redaction import Redactor, hide_named
from driftgate.runs.record import ContractInfo, require_same_question, stamp
from driftgate.runs.verification import Inconsistent, settled

_READ_BYTES = 1 << 20


class _RecordsFile:
    """JSONL is streamed. Other formats are read whole."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.digest = ""
        # In a JSON list, records are counted rather than lines.
        self.has_lines = path.suffix.lower() != ".json"

    def rows(self) -> Iterable[Row]:
        suffix = self.path.suffix.lower()
        if suffix in (".jsonl", ".ndjson"):
            return self._lines()
        if suffix not in (".json", ".csv", ".tsv"):
            raise InvalidInput.at(
                self.path, None, "unknown kind of file; its name must end in .jsonl, .json, .csv or .tsv"
            )
        file = read_text(self.path)
        self.digest = file.digest
        if suffix == ".json":
            try:
                rows = json_text.parse(file.text)
            except json_text.BadJson as error:
                raise InvalidInput.at(self.path, error.line, f"not valid JSON: {error}") from error
            if not isinstance(rows, list):
                raise InvalidInput.at(self.path, None, "expected a list of records")
            return enumerate(map(json_text.encode, rows), 1)
        from driftgate.files import tables

        try:
            table = tables.read_delimited(file, lambda cells: int("selected" in map(normal_key, cells)))
        except tables.NoHeader:
            raise InvalidInput.at(self.path, None, "found no header row with a 'selected' column") from None
        if table.problems:
            raise InvalidInput(table.problems)
        return zip(table.lines, table.rows, strict=True)

    def _lines(self) -> Iterator[Row]:
        digest, number = hashlib.sha256(), 1
        try:
            with self.path.open("rb") as file:
                is_utf_16 = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
                while chunk := file.read() if is_utf_16 else file.read(_READ_BYTES) + file.readline():
                    digest.update(chunk)
                    lines = (
                        chunk.decode("utf-16", "replace").encode() if is_utf_16 else chunk.removeprefix(codecs.BOM_UTF8)
                    ).splitlines()
                    yield from [row for row in enumerate(lines, number) if row[1] and not row[1].isspace()]
                    number += len(lines)
        except OSError as error:
            raise InvalidInput.unreadable(self.path, error) from error
        self.digest = f"sha256:{digest.hexdigest()}"

    def population(self, contract: Contract, keep: Spool | None = None) -> Population:
        redactor = Redactor()

        def store(records: list[Record]) -> None:
            assert keep is not None
            hidden = redactor.value(
                [[record.input for record in records], hide_named([record.metadata for record in records])]
            )
            for record, given, metadata in zip(records, *hidden, strict=True):
                record.input, record.metadata = given, metadata
            keep.extend(records)

        found = _population(self.rows(), contract, None if keep is None else store)
        if found.n_invalid > contract.terms.production.max_invalid_records or not found.tallies:
            name = str(self.path)
            problems = [
                Problem(name, at, "", why) if self.has_lines else Problem(name, None, f"record {at}", why)
                for at, why in found.faults
            ]
            raise InvalidInput(
                problems or [Problem(name, None, "", "there are no records, so nothing would be measured")]
            )
        return found


def _population(rows: Iterable[Row], contract: Contract, keep: Any = None) -> Population:
    terms = contract.terms
    if terms.decision is None:
        raise DriftgateError("`check` reads records of decisions, and this contract has no `decision` block")
    return Population(rows, terms.decision, terms.evaluation.probability_tolerance, terms.production, keep)


def _stored_rows(records: Collection[msgspec.Raw]) -> Iterator[Row]:
    return enumerate(map(bytes, records), 1)


def _analysis(contract: Contract) -> Analysis:
    return Analysis(ContractInfo.of(contract), contract.terms.evaluation, contract.terms.production)


def check_records(source: ContractSource, dataset: Path, baseline: Path | None, *, keep_records: bool) -> CheckReport:
    contract = load_contract(source)
    file = _RecordsFile(dataset)
    records = Spool() if keep_records else None
    earlier = _baseline(baseline, contract) if baseline else None
    population = file.population(contract, records)
    report = _analysis(contract).report(
        population, RecordsInfo(str(dataset), file.digest, n_invalid=population.n_invalid), earlier
    )
    report.records = records or []
    return stamp(report)


def _baseline(path: Path, contract: Contract) -> Baseline:
    if path.suffix.lower() == ".json" and (whole := read_text(path)).text.lstrip().startswith("{"):
        if not isinstance(report := load_report(path), CheckReport):
            raise InvalidInput.at(path, None, "a baseline is a file of records, or a report that `check` wrote")
        return _analysis(contract).baseline(_again(report, contract), "report", str(path), whole.digest)
    file = _RecordsFile(path)
    population = file.population(contract)
    return _analysis(contract).baseline(population, "dataset", str(path), file.digest)


def _again(report: CheckReport, contract: Contract) -> Population:
    """A report's records under another contract."""
    require_same_question(report.contract, ContractInfo.of(contract), "the report and the contract")
    population = _population(_stored_rows(report.records), contract)
    for position, why in population.faults:
        raise DriftgateError(f"record {position} of the report does not fit the contract: {why}")
    return population


def load_check(data: bytes, contract: Contract | None) -> CheckReport:
    stored = msgspec.json.decode(data, type=CheckReport)
    info = stored.contract
    answers: Any = "probabilities" if stored.metrics.confidence.n else "label"
    decision = Decision(name=info.name, type="choice", options=info.labels, answers=answers)
    population = Population(
        _stored_rows(stored.records), decision, stored.evaluation.probability_tolerance, stored.config
    )
    if population.faults or not population.tallies:
        raise Inconsistent("record {}: {}".format(*population.faults[0]) if population.faults else "it has no records")
    if stored.baseline and stored.baseline.n_records != stored.baseline.metrics.counts.total:
        raise Inconsistent("its baseline's counts disagree")
    derived = Analysis(info, stored.evaluation, stored.config).report(population, stored.dataset, stored.baseline)
    report = settled(stored, derived, ["dataset", "metrics", "drift", "segments"])
    report.created_at = stored.created_at
    if contract:
        comparable = contract.terms.evaluation.calibration_bins == stored.evaluation.calibration_bins
        report = _analysis(contract).report(
            _again(stored, contract), stored.dataset, stored.baseline if comparable else None
        )
    report.records = stored.records
    return stamp(report)
