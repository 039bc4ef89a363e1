"""`report` and `diff`: stored documents, verified. Nothing is asked and no code is run."""

import codecs
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from driftgate.contracts.contract import ContractSource, load_contract
from driftgate.contracts.gates import Regression
from driftgate.contracts.regtrace.history import read_legacy_run
from driftgate.errors import DriftgateError, InvalidInput
from driftgate.files.text import read_bytes, read_text
from driftgate.project.config import root_for
from driftgate.project.state import State
from driftgate.runs import diff as diffing
from driftgate.runs.agreement import Agreement
from driftgate.runs.checks import worst_status
from driftgate.runs.diff_record import Diff
from driftgate.runs.gating import regate
from driftgate.runs.legacy import as_record
from driftgate.runs.project_record import ProjectRun
from driftgate.runs.record import FORMAT_VERSION, ContractInfo, RunRecord, Verdicted, require_same_question
from driftgate.runs.replay_record import Replay
from driftgate.runs.side_by_side import SideBySide
from driftgate.runs.verification import Inconsistent, verified

MAX_REPORT_BYTES = 4_000_000_000


class Header(msgspec.Struct):
    """Enough of a document to tell what it is."""

    format_version: int | None = None
    report_version: str | None = None
    diff_version: str | None = None
    check_version: str | None = None
    replay_version: str | None = None
    compare_version: str | None = None
    regtrace_version: str | None = None
    agreement_version: str | None = None
    runs: list[msgspec.Raw] | None = None
    # All that a command writes if it cannot evaluate.
    error: str | None = None


def find_report(reference: str, root: Path | None = None) -> Path:
    return State(root or root_for(Path())).find(reference)


def report_bytes(path: Path) -> bytes:
    data = read_bytes(path, MAX_REPORT_BYTES)
    # PowerShell's `>` writes UTF-16.
    return read_text(path).text.encode() if data.startswith(codecs.BOM_UTF16_LE) else data.removeprefix(codecs.BOM_UTF8)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidInput.at(path, None, f"not a readable report: {error}") from error
    except Inconsistent as error:
        raise InvalidInput.at(path, None, f"the report was changed after it was written: {error}") from error


def require_known_version(version: int | None, path: Path) -> None:
    if (version or 0) > FORMAT_VERSION:
        raise InvalidInput.at(path, None, "a newer Driftgate wrote this report; upgrade to read it")


def load_run(path: Path, name: str | None = None) -> diffing.Run:
    """One contract's run. From a project's report, the only one, or the one with this name."""
    with reading(path):
        try:
            record = msgspec.json.decode(report_bytes(path), type=RunRecord)
        except msgspec.ValidationError:
            if legacy := read_legacy_run(path):
                return diffing.Run(as_record(legacy), str(path))
            found = load_report(path)
            runs = (
                [run for run in found.runs if len(found.runs) == 1 or run.contract.name == name]
                if isinstance(found, ProjectRun)
                else []
            )
            if not runs:
                raise InvalidInput.at(
                    path, None, "not the report of one contract's run; for a project's, give --contract"
                ) from None
            return diffing.Run(runs[0], str(path))
        require_known_version(record.format_version, path)
        record, measured = verified(record)
    return diffing.Run(record, str(path), measured)


def load_report(path: Path, contract: ContractSource | None = None) -> Verdicted:
    """A document of any kind. With `contract`, its gates are applied to what the document stores."""
    data = report_bytes(path)
    with reading(path):
        header = msgspec.json.decode(data, type=Header)
        require_known_version(header.format_version, path)
        if header.error:
            raise InvalidInput.at(
                path, None, f"the command that wrote this did not finish; run it again. It said: {header.error}"
            )
        if header.check_version:
            from driftgate.project.checking import load_check

            return load_check(data, None if contract is None else load_contract(contract))
        if header.report_version:
            record = msgspec.json.decode(data, type=RunRecord)
            # The text is as large as the record.
            del data
            record = verified(record)[0]
            return record if contract is None else regate(record, load_contract(contract))
        if header.regtrace_version and (legacy := read_legacy_run(path)):
            return as_record(legacy)
        if contract is not None and header.runs and not header.compare_version:
            gates = load_contract(contract)
            return regate(load_run(path, gates.name).record, gates)
        if contract is not None:
            raise DriftgateError(f"{path} holds no single run's answers to gate again; leave out --contract")
        return _summary_document(data, header)


def _summary_document(data: bytes, header: Header) -> Verdicted:
    document: Diff | Agreement | Replay | ProjectRun | SideBySide
    if header.diff_version or header.agreement_version:
        document = msgspec.json.decode(data, type=Diff if header.diff_version else Agreement)
        status: Any = worst_status(document.checks)
    elif header.replay_version:
        document = msgspec.json.decode(data, type=Replay)
        status = document.verdict()
    elif header.runs is not None:
        document = msgspec.json.decode(data, type=SideBySide if header.compare_version else ProjectRun)
        document.runs = [verified(run)[0] for run in document.runs]
        status = document.verdict()
    else:
        raise msgspec.DecodeError("it names no known kind of document")
    stated = (document.status, document.exit_code)
    document.conclude(status)
    if stated != (document.status, document.exit_code):
        raise Inconsistent("its status does not follow from the rest")
    return document


def _side(given: Path | RunRecord, name: str | None) -> diffing.Run:
    if isinstance(given, RunRecord):
        return diffing.Run(given)
    run = load_run(given, name)
    # They are most of a fuzz report, and a diff does not look at them.
    run.record.properties = None
    return run


def prepared_diff(
    baseline: Path | RunRecord, candidate: Path | RunRecord, source: ContractSource | None, segment_by: Sequence[str]
) -> Callable[[], Diff]:
    """Reads both runs. They stay in memory for as long as the function that compares them."""
    contract = None if source is None else load_contract(source)
    name = contract.name if contract else None
    old, new = (_side(given, name) for given in (baseline, candidate))
    if contract:
        require_same_question(new.record.contract, ContractInfo.of(contract), "the reports and the contract")
    gates = contract.terms.regression if contract else Regression()
    gates = msgspec.structs.replace(gates, segment_by=list(dict.fromkeys(segment_by or gates.segment_by)))
    return partial(diffing.diff, old, new, gates, contract.terms.evaluation if contract else None)
