"""What every backend offers the engine."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import msgspec

from driftgate.contracts.answers import Answer, Request
from driftgate.contracts.decisions import Decision
from driftgate.contracts.endpoints import BackendSettings
from driftgate.runs.record import Health

S = TypeVar("S", bound=BackendSettings)


class Setting(NamedTuple):
    """The contract around a backend. Code is imported from `folders`; paths are relative to the first."""

    decision: Decision | None
    folders: list[Path]


class Backend(Generic[S]):
    # Its answers cost nothing, so they are neither journalled nor cached.
    free: ClassVar[bool] = False
    # Calling it again after a time-out does no harm.
    retries_timeouts: ClassVar[bool] = False
    timeout_advice: ClassVar[str] = "raise `timeout_s` if it needs longer"
    # False when it makes real decisions, under a policy.
    is_under_test = True

    def __init__(self, settings: S, setting: Setting) -> None:
        self.settings = settings
        self.decision = setting.decision
        self.folders = setting.folders
        self.model = settings.model
        self.model_version: str | None = None
        # Why answers may not be cached, if they may not.
        self.uncacheable: str | None = None

    async def open(self) -> None:
        """Read credentials and load code. Nothing before this does either."""

    async def health(self) -> Health:
        return Health("unknown", "no health check is set up")

    async def ask(self, request: Request) -> Answer:
        """One attempt. A failure is a `BackendError`."""
        raise NotImplementedError

    async def close(self) -> None:
        pass

    def details(self) -> dict[str, Any]:
        """What the record says of this backend."""
        return {}

    @property
    def cannot_converse(self) -> str | None:
        """Why each turn of a conversation would reach it as a first one."""
        return None

    def worst_cost(self, request: Request) -> float | None:
        """The most that one attempt can cost, in US dollars: 0 with no price list, None if it is not on its list."""
        return 0.0

    def served(self, answers: Iterable[Answer]) -> dict[str, Any]:
        """Further details, taken from a run's answers."""
        return {}

    def spellings(self) -> dict[str, str] | None:
        """Its own name for each label that has one. None if it is never shown the labels."""
        return {}

    def identity(self) -> list[Any]:
        """Everything, once open, that the answers depend on besides the request."""
        settings = msgspec.structs.asdict(self.settings)
        return [{key: value for key, value in settings.items() if key not in self.settings.harmless}, self.decision]
