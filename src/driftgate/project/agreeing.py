"""`evaluators agreement`: judge recorded outputs that the user has labelled, and count where the two differ."""

from collections.abc import Mapping

import msgspec

from driftgate.contracts.settings import BOOLEANS, Reader, normal_key
from driftgate.errors import DriftgateError, suggest
from driftgate.files.json_text import as_text
from driftgate.project.session import Session
from driftgate.project.testing import run_test
from driftgate.runs.agreement import Agreement, agreement

_PASSES = ("pass", "passed", "good", "correct", "right", "ok", "y")
_FAILS = ("fail", "failed", "bad", "incorrect", "wrong", "n")
_LABELS = BOOLEANS | dict.fromkeys(_PASSES, True) | dict.fromkeys(_FAILS, False)


async def measure_agreement(
    session: Session, label_key: str, evaluator: str | None, limits: Mapping[str, float]
) -> Agreement:
    job, reader, labels = session.job, Reader(), {}
    if job.contract.terms.decision:
        raise DriftgateError("agreement is for evaluators, and a decision has none")
    if evaluator and evaluator not in job.checklist.names:
        raise DriftgateError(f"the contract has no evaluator '{evaluator}'; {suggest(evaluator, job.checklist.names)}")
    for case in job.dataset.cases:
        given = next((value for key, value in case.metadata.items() if normal_key(key) == normal_key(label_key)), None)
        if (
            given is not None
            and (label := _LABELS.get(as_text(given).strip().casefold().removesuffix(".0"))) is not None
        ):
            labels[case.id] = label
        elif given is not None:
            reader.refuse(job.dataset.place_of(case), f"expected pass or fail, found {as_text(given)!r}", label_key)
    reader.finish()
    if not labels:
        raise DriftgateError(
            f"no case has a '{label_key}' of pass or fail; add that column, or name another with --label"
        )
    unlabelled = len(job.dataset.cases) - len(labels)
    job.dataset = msgspec.structs.replace(job.dataset, cases=[case for case in job.dataset.cases if case.id in labels])
    found = agreement(await run_test(session, keep=False), labels, evaluator, limits)
    if unlabelled:
        found.notices.append(f"{unlabelled} cases have no label and were left out.")
    return found
