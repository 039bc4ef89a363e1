"""`report`: a stored run, verified, and gated again if a contract is given. Nothing is asked and no code is run."""

import codecs
from pathlib import Path

import msgspec

from driftgate.contracts.contract import Contract, ContractSource, read_contract
from driftgate.contracts.settings import Reader
from driftgate.errors import InvalidInput
from driftgate.files.text import read_bytes
from driftgate.project.config import root_for
from driftgate.project.state import State
from driftgate.runs.gating import regate
from driftgate.runs.record import FORMAT_VERSION, RunRecord
from driftgate.runs.verification import Inconsistent, verified

MAX_REPORT_BYTES = 4_000_000_000


class _Header(msgspec.Struct):
    format_version: int | None = None


def find_report(reference: str) -> Path:
    return State(root_for(Path())).find(reference)


def load_contract(source: ContractSource) -> Contract:
    reader = Reader()
    contract = read_contract(source, reader)
    reader.finish()
    return contract


def load_report(path: Path, contract: ContractSource | None = None) -> RunRecord:
    data = read_bytes(path, MAX_REPORT_BYTES).removeprefix(codecs.BOM_UTF8)
    try:
        if (msgspec.json.decode(data, type=_Header).format_version or 0) > FORMAT_VERSION:
            raise InvalidInput.at(path, None, "a newer Driftgate wrote this report; upgrade to read it")
        record = msgspec.json.decode(data, type=RunRecord)
        del data
        record = verified(record)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidInput.at(path, None, f"not the report of one contract's run: {error}") from error
    except Inconsistent as error:
        raise InvalidInput.at(path, None, f"the report was changed after it was written: {error}") from error
    return record if contract is None else regate(record, load_contract(contract))
