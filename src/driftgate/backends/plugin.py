"""A backend or paraphraser that another package provides."""

from typing import Any, ClassVar

import msgspec

from driftgate.backends.base import Backend
from driftgate.backends.python import answer_from
from driftgate.backends.user_code import UserFunction
from driftgate.contracts.answers import Answer, Request
from driftgate.contracts.cases import Case
from driftgate.contracts.plugins import BACKEND_PLUGINS, PluginSettings, installed
from driftgate.errors import DriftgateError, describe
from driftgate.files.json_text import plain
from driftgate.runs.record import Health


class PluginBackend(Backend[PluginSettings]):
    group: ClassVar[str] = BACKEND_PLUGINS
    method: ClassVar[str] = "ask"

    async def open(self) -> None:
        name = self.settings.provider
        entry = installed(self.group)[name]
        self._release = f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.value
        settings = self.settings.settings | ({"model": self.model} if self.model else {})
        try:
            self._plugin = entry.load()(settings, self.folders[0])
        except Exception as error:
            raise DriftgateError(f"cannot start the plugin '{name}': {describe(error)}") from error
        if not callable(method := getattr(self._plugin, self.method, None)):
            raise DriftgateError(f"the plugin '{name}' ({entry.value}) has no method `{self.method}`")
        self.call = UserFunction(method)

    async def _optional(self, name: str) -> Any:
        return await UserFunction(getattr(self._plugin, name))() if hasattr(self._plugin, name) else None

    async def health(self) -> Health:
        if not hasattr(self._plugin, "health"):
            return await super().health()
        return Health("unhealthy" if await self._optional("health") is False else "ok", "the plugin's own check")

    async def close(self) -> None:
        await self._optional("close")

    def details(self) -> dict[str, Any]:
        return {"plugin": self._release}

    def identity(self) -> list[Any]:
        return [*super().identity(), self._release]

    async def ask(self, request: Request) -> Answer:
        case = request.case
        seen = Case(
            case.id, plain(case.input), context=case.context, system_prompt=case.system_prompt, metadata=case.metadata
        )
        return await answer_from(self.call, msgspec.structs.replace(request, case=seen, labels=list(request.labels)))
