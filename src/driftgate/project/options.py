"""How to run, beyond what a contract says."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from driftgate.contracts.contract import MAX_CONCURRENCY, MAX_REPEATS, EvaluationSettings
from driftgate.engine.budget import Budget
from driftgate.engine.executor import Placement
from driftgate.errors import DriftgateError
from driftgate.runs.shards import read_shard


class Options(Placement, frozen=True, kw_only=True):
    max_concurrency: Annotated[int, Meta(ge=1, le=MAX_CONCURRENCY)] | None = None
    repeats: Annotated[int, Meta(ge=1, le=MAX_REPEATS)] | None = None
    tags: tuple[str, ...] = ()
    resume: bool = False
    cache: bool = False
    healthcheck: bool = True
    mode: Literal["test", "fuzz", "all"] = "test"
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    properties: tuple[str, ...] = ()
    minimize: bool | None = None
    max_cost: Annotated[float, Meta(ge=0)] | None = None
    trigger: Literal["cli", "ci", "watch"] = "cli"
    generate: bool = False
    bail: bool = False
    baseline: bool = True
    baseline_ref: str | None = None
    ci: bool = False
    shard: str | None = None

    @property
    def part(self) -> tuple[int, int] | None:
        """The shard's number, and how many there are."""
        return None if self.shard is None else read_shard(self.shard)

    def budget(self) -> Budget | None:
        return None if self.max_cost is None else Budget(self.max_cost)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shard is not None:
            read_shard(self.shard)
        if self.mode == "test" and (self.properties or self.seed is not None or self.minimize is not None):
            raise DriftgateError("--seed, --property and --minimize are for fuzzing; add --all, or use `fuzz`")

    def applied_to(self, settings: EvaluationSettings) -> EvaluationSettings:
        concurrency, repeats = self.max_concurrency or settings.max_concurrency, self.repeats or settings.repeats
        return msgspec.structs.replace(settings, max_concurrency=concurrency, repeats=repeats)
