"""`check`: production records against a contract's `production` gates. No backend is built."""

from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from driftgate.contracts.contract import Contract, ContractSource, load_contract
from driftgate.contracts.decisions import Decision
from driftgate.errors import DriftgateError, InvalidInput, Problem
from driftgate.files.json_stream import Spool
from driftgate.files.text import read_text
from driftgate.production.population import Population, Row
from driftgate.production.records import Record
from driftgate.production.report import Analysis, Baseline, CheckReport, RecordsInfo
from driftgate.project.records_file import RecordsFile
from driftgate.project.reports import load_report
from driftgate.redaction import Redactor, hide_named
from driftgate.runs.record import ContractInfo, require_same_question, stamp
from driftgate.runs.verification import Inconsistent, settled


def _read_population(file: RecordsFile, contract: Contract, keep: Spool | None = None) -> Population:
    redactor = Redactor()

    def store(records: list[Record]) -> None:
        assert keep is not None
        hidden = redactor.value(
            [[record.input for record in records], hide_named([record.metadata for record in records])]
        )
        for record, given, metadata in zip(records, *hidden, strict=True):
            record.input, record.metadata = given, metadata
        keep.extend(records)

    found = _population(file.rows(), contract, None if keep is None else store)
    if found.n_invalid > contract.terms.production.max_invalid_records or not found.tallies:
        name = str(file.path)
        problems = [
            Problem(name, at, "", why) if file.has_lines else Problem(name, None, f"record {at}", why)
            for at, why in found.faults
        ]
        raise InvalidInput(problems or [Problem(name, None, "", "there are no records, so nothing would be measured")])
    return found


def _population(
    rows: Iterable[Row], contract: Contract, keep: Callable[[list[Record]], None] | None = None
) -> Population:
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
    file = RecordsFile(dataset)
    records = Spool() if keep_records else None
    earlier = _baseline(baseline, contract) if baseline else None
    population = _read_population(file, contract, records)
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
    file = RecordsFile(path)
    population = _read_population(file, contract)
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
