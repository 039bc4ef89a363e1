"""Every operation, for whatever routes or sends them."""

from typing import Any

from driftgate.workspace import (
    cases,
    compatibility,
    dataset_build,
    datasets,
    evaluating,
    evaluators,
    ingest,
    keys,
    manifests,
    regression,
    repairs,
    replays,
    runs,
    scoring,
    traces,
)
from driftgate.workspace.base import Operation

_MODULES = (
    *(ingest, traces, scoring, manifests, regression, compatibility, repairs),
    *(evaluators, evaluating, replays, datasets, dataset_build, cases, keys, runs),
)
OPERATIONS: dict[str, Operation[Any, Any]] = {
    value.name: value for module in _MODULES for value in vars(module).values() if isinstance(value, Operation)
}
