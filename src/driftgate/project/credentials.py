"""What a dry run adds to `validate`: whether the keys and addresses that a run would read are set."""

from collections.abc import Iterator
from typing import Any

from driftgate.backends.base import Backend
from driftgate.backends.judges import judge_backends
from driftgate.contracts.endpoints import Endpoint
from driftgate.contracts.judges import JudgeSettings
from driftgate.errors import DriftgateError


async def unusable(backend: Backend[Any] | None, judge: JudgeSettings | None) -> list[str]:
    """Notes on the services that could not be opened. Opening one calls nothing, and runs none of the user's code."""
    notes = []
    for name, service in _services(backend, judge):
        try:
            await service.open()
            await service.close()
        except DriftgateError as error:
            notes.append(f"The {name} cannot be used: {error}.")
    return notes


def _services(backend: Backend[Any] | None, judge: JudgeSettings | None) -> Iterator[tuple[str, Backend[Any]]]:
    if backend and isinstance(backend.settings, Endpoint):
        yield "backend", backend
    if judge:
        yield from ((f"judge {name}", member) for name, member in judge_backends(judge).items())
