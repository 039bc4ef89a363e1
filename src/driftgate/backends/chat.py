"""What the backends that ask a chat model share: the one under test, a judge and a paraphraser."""

from typing import Any

from driftgate.backends.base import Backend
from driftgate.contracts.models import ModelSettings
from driftgate.providers.chat import open_chat


class ChatBackend(Backend[ModelSettings]):
    async def open(self) -> None:
        self._chat = open_chat(self.settings)

    async def close(self) -> None:
        await self._chat.close()

    def identity(self) -> list[Any]:
        return [*super().identity(), self._chat.identity]
