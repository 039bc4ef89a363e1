"""Sources of rewordings. Each is a backend whose output is a list of texts, so the engine asks it like any other."""

from typing import Any, NamedTuple

from driftgate.backends.base import Backend, Setting
from driftgate.backends.chat import ChatBackend
from driftgate.backends.plugin import PluginBackend
from driftgate.backends.python import answer_from
from driftgate.contracts.answers import Answer, Request
from driftgate.contracts.endpoints import BackendSettings, public_url
from driftgate.contracts.models import ModelSettings
from driftgate.contracts.plugins import PARAPHRASER_PLUGINS, PluginSettings
from driftgate.contracts.rows import read_json_lines
from driftgate.contracts.settings import Text
from driftgate.errors import InvalidInput, InvalidResponse
from driftgate.files.json_text import BadJson, parse, preview, unfence
from driftgate.files.text import read_text
from driftgate.providers.chat import Message

_INSTRUCTIONS = (
    "Rewrite the user's text in {n} different ways. Keep its language and everything that it says, and add nothing. "
    "Do not answer it. Reply with a JSON array of {n} strings and nothing else."
)


class Order(NamedTuple):
    samples: int
    seed: int
    instructions: str | None


class FileSource(BackendSettings, frozen=True, kw_only=True):
    path: Text


def check_texts(request: Request, output: Any) -> list[str]:
    if not isinstance(output, list) or not all(isinstance(text, str) and text.strip() for text in output):
        raise InvalidResponse(f"expected a list of texts, got {preview(output)}")
    return output


class Identity(Backend[BackendSettings]):
    free = True

    async def ask(self, request: Request) -> Answer:
        return Answer([request.case.input])


class FromFile(Backend[FileSource]):
    free = True

    def __init__(self, settings: FileSource, setting: Setting) -> None:
        super().__init__(settings, setting)
        self._file = read_text(self.folders[0] / settings.path)
        rows = read_json_lines(self._file)
        self._texts: dict[tuple[str, str], list[str]] = {}
        for index, row in enumerate(rows.value):
            key = next((key for key in ("id", "input") if type(row) is dict and type(row.get(key)) in (str, int)), None)
            texts = row.get("paraphrases") if key else None
            if key and isinstance(texts, list) and all(isinstance(text, str) and text for text in texts):
                self._texts[key, str(row[key])] = texts
            else:
                rows.faults.append(
                    rows.problem((index,), "expected an `id` or an `input`, and `paraphrases`, a list of texts")
                )
        if rows.faults:
            raise InvalidInput(rows.faults)

    def details(self) -> dict[str, Any]:
        return {"path": str(self._file.path), "hash": self._file.digest}

    async def ask(self, request: Request) -> Answer:
        return Answer(self._texts.get(("id", request.case.id), self._texts.get(("input", request.case.input), [])))


class FromModel(ChatBackend):
    def __init__(self, settings: ModelSettings, setting: Setting, order: Order) -> None:
        super().__init__(settings, setting)
        # Any other braces are the user's own text.
        template = (order.instructions or _INSTRUCTIONS).replace("{{", "\0").replace("}}", "}")
        self._instructions = template.replace("{n}", str(order.samples)).replace("\0", "{")

    def details(self) -> dict[str, Any]:
        return {"model": self.model, "url": public_url(self._chat.url), "temperature": self.settings.temperature}

    def identity(self) -> list[Any]:
        return [*super().identity(), self._instructions]

    def _messages(self, request: Request) -> list[Message]:
        return [{"role": "system", "content": self._instructions}, *request.messages]

    def worst_cost(self, request: Request) -> float | None:
        return self._chat.worst_cost(self._messages(request))

    async def ask(self, request: Request) -> Answer:
        completion = await self._chat.complete(self._messages(request))
        try:
            texts = [text.strip() for text in check_texts(request, parse(unfence(completion.text)))]
        except BadJson as error:
            raise InvalidResponse(f"expected a JSON array, got {preview(completion.text)}") from error
        fingerprint = completion.metadata.get("system_fingerprint")
        served = {"response_model": completion.served_model, "response_system_fingerprint": fingerprint}
        return Answer(texts, usage=completion.usage, metadata=served)


class FromPlugin(PluginBackend):
    group, method = PARAPHRASER_PLUGINS, "paraphrase"

    def __init__(self, settings: PluginSettings, setting: Setting, order: Order) -> None:
        super().__init__(settings, setting)
        self._order = order

    def identity(self) -> list[Any]:
        return [*super().identity(), list(self._order)]

    async def ask(self, request: Request) -> Answer:
        case, order = request.case, self._order
        answer = await answer_from(self.call, case.input, case_id=case.id, n=order.samples, seed=order.seed)
        answer.output = check_texts(request, answer.output)
        return answer
