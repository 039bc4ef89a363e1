"""What a record says of its run against the baseline."""

from typing import Literal

import msgspec

from driftgate.contracts.gates import Regression
from driftgate.runs.paired import PairedTest

Source = Literal["pinned", "last_passing"]


class SinceRef(msgspec.Struct):
    """How the pinned baseline and the cases differ from those at a git ref."""

    ref: str
    # The reason for each, by case id.
    accepted: dict[str, str | None]
    removed: list[str]
    edited: list[str]


class RegressionOutcome(msgspec.Struct, kw_only=True):
    """The lists hold case ids. From `status` on, everything follows from the record's results."""

    settings: Regression
    baseline_source: Source | None = None
    baseline_run_id: str | None = None
    baseline_path: str | None = None
    # False after a change of judge.
    scores_compare: bool = True
    added: list[str] = []
    removed: list[str] = []
    edited: list[str] = []
    since_ref: SinceRef | None = None
    status: Literal["new", "clean", "warning", "critical"] = "new"
    # The change in score as a share of the baseline's.
    suite_delta: float = 0.0
    broken: list[str] = []
    failing: list[str] = []
    flaky: list[str] = []
    fixed: list[str] = []
    # `pass_rate` and, where they are asked for, `score` and each segment.
    tests: dict[str, PairedTest] = {}
