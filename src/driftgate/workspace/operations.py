"""Every operation, for whatever routes or sends them."""

from typing import Any

from driftgate.workspace import (
    agent_list,
    annotating,
    cases,
    client_evaluators,
    compatibility,
    dataset_build,
    datasets,
    evaluating,
    evaluators,
    impact,
    ingest,
    keys,
    manifests,
    policies,
    regression,
    repairs,
    replay_exports,
    replay_results,
    replays,
    runs,
    scoring,
    sending,
    traces,
    verdicts,
)
from driftgate.workspace.base import Operation

_MODULES = (
    *(ingest, traces, scoring, manifests, policies, regression, compatibility, repairs),
    *(sending, verdicts, annotating, agent_list, impact, replay_exports, client_evaluators),
    *(evaluators, evaluating, replays, replay_results, datasets, dataset_build, cases, keys, runs),
)
OPERATIONS: dict[str, Operation[Any, Any]] = {
    value.name: value for module in _MODULES for value in vars(module).values() if isinstance(value, Operation)
}
