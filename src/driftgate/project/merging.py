"""`merge`: the shards of one run, verified, joined, gated as a whole and stored."""

from collections.abc import Sequence
from pathlib import Path

from driftgate.errors import DriftgateError
from driftgate.project.config import root_for
from driftgate.project.recording import outage_in
from driftgate.project.reports import load_run
from driftgate.project.state import State, new_run_id
from driftgate.runs.gating import gate
from driftgate.runs.joining import joined
from driftgate.runs.record import RunRecord, stamp


def merge(shards: Sequence[Path | RunRecord]) -> RunRecord:
    if not shards:
        raise DriftgateError("there is no shard to merge")
    named = [(str(s), load_run(s).record) if isinstance(s, Path) else (str(s.run_id), s) for s in shards]
    whole, notices = joined(named, new_run_id())
    if outage := outage_in(whole.results):
        raise outage
    record = stamp(gate(whole))
    record.notices[:0] = notices
    contract = Path(record.contract.path or "")
    # Beside the contract's other runs, if the contract is here at all.
    if (state := State(root_for(contract.parent if contract.is_file() else Path()))).create():
        state.save(record, None)
    else:
        record.notices.append(f"{state.folder} cannot be written, so this run is not stored.")
    return record
