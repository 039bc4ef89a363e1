"""A chat model with a prompt. It answers a decision through log probabilities, or by stating probabilities."""

import math
import string
from collections.abc import Callable, Sequence
from typing import Any

from driftgate.backends.base import Backend, Setting
from driftgate.contracts.answers import Answer, Request
from driftgate.contracts.cases import fold
from driftgate.contracts.endpoints import public_url
from driftgate.contracts.models import FromFile, ModelSettings
from driftgate.contracts.placeholders import compile_prompt, prompt_fault
from driftgate.errors import InvalidInput, InvalidResponse
from driftgate.files.json_text import BadJson, as_text, parse, preview, unfence
from driftgate.files.text import read_text
from driftgate.providers.chat import Completion, Message, NoLogprobs, open_chat

_MAX_LOGPROB_LABELS = 20
_DECORATION = " \n\t\"'`*.)"


class ModelBackend(Backend[ModelSettings]):
    retries_timeouts = True

    def __init__(self, settings: ModelSettings, setting: Setting) -> None:
        super().__init__(settings, setting)
        self._templates: list[str] = []
        self._prompt = self._template(settings.prompt, needs_case=True)
        self._system_prompt = self._template(settings.system_prompt, needs_case=False)
        self._tries_logprobs = settings.probabilities != "stated"

    def _template(self, source: str | FromFile | None, *, needs_case: bool) -> Callable[[Request], str] | None:
        if isinstance(source, FromFile):
            file = read_text(self.folders[0] / source.file)
            if fault := prompt_fault(file.text, needs_case=needs_case):
                raise InvalidInput.at(file.path, None, fault)
            self._templates.append(source := file.text)
        return None if source is None else compile_prompt(source)

    async def open(self) -> None:
        self._chat = open_chat(self.settings)

    async def close(self) -> None:
        await self._chat.close()

    def details(self) -> dict[str, Any]:
        return {"url": public_url(self._chat.url)}

    def identity(self) -> list[Any]:
        return [*super().identity(), self._templates, self._chat.identity]

    async def ask(self, request: Request) -> Answer:
        if self.decision is None:
            completion = await self._chat.complete(self._messages(request))
            return _answer(completion.text, completion)
        if self.decision.answers == "label":
            completion = await self._decide(request, f"Answer with exactly one of: {', '.join(request.labels)}.")
            return _answer(completion.text.strip(_DECORATION), completion)
        if self._tries_logprobs:
            try:
                return await self._by_logprobs(request)
            except NoLogprobs:
                if self.settings.probabilities == "logprobs":
                    raise
                self._tries_logprobs = False
        return await self._by_statement(request)

    def _messages(self, request: Request, instruction: str = "") -> list[Message]:
        case = request.case
        system = case.system_prompt
        if system is None and self._system_prompt:
            system = self._system_prompt(request)
        system = "\n\n".join(filter(None, (system, instruction)))
        messages: list[Message] = [{"role": "system", "content": system}] if system else []
        if self._prompt:
            return [*messages, {"role": "user", "content": self._prompt(request)}]
        if case.context:
            messages.append({"role": "user", "content": "Context:\n\n" + "\n\n".join(map(as_text, case.context))})
        is_chat = (
            isinstance(case.input, list) and case.input and all(type(m) is dict and "role" in m for m in case.input)
        )
        return messages + (case.input if is_chat else [{"role": "user", "content": as_text(case.input)}])

    async def _decide(self, request: Request, how: str, *, logprobs: bool = False) -> Completion:
        task = self.decision and (self.decision.description or f"Decide '{self.decision.name}' for the input.")
        return await self._chat.complete(self._messages(request, f"{task}\n{how}"), logprobs=logprobs)

    async def _by_logprobs(self, request: Request) -> Answer:
        labels = request.labels
        if len(labels) > _MAX_LOGPROB_LABELS:
            raise NoLogprobs(f"log probabilities cover at most {_MAX_LOGPROB_LABELS} labels")
        # Only the first token has alternatives, so labels that begin alike are given letters.
        if len({_bare(label)[:1] for label in labels}) == len(labels):
            codes, how = labels, f"Answer with exactly one of these, and nothing else: {', '.join(labels)}"
        else:
            codes = string.ascii_uppercase[: len(labels)]
            options = "".join(f"\n{code}) {label}" for code, label in zip(codes, labels, strict=True))
            how = f"Answer with the letter of one option, and nothing else:{options}"
        completion = await self._decide(request, how, logprobs=True)
        if not completion.first_tokens:
            raise NoLogprobs("the server gave no log probabilities; set `probabilities: stated`")
        return _answer(dict(zip(labels, _shares(completion, codes), strict=True)), completion, "logprobs")

    async def _by_statement(self, request: Request) -> Answer:
        how = "Answer with one JSON object that gives each of these labels its probability, summing to 1"
        completion = await self._decide(request, f"{how}: {as_text(request.labels)}")
        try:
            return _answer(parse(unfence(completion.text), unique_keys=True), completion, "stated")
        except BadJson as error:
            raise InvalidResponse(f"expected probabilities as JSON, got {preview(completion.text)}") from error


def _bare(text: str) -> str:
    return fold(text).strip(_DECORATION + "[]")


def _shares(completion: Completion, codes: Sequence[str]) -> list[float]:
    said = _bare(completion.text)
    bare = [_bare(code) for code in codes]
    # "I think..." begins like "invoice", and must not count for it.
    if not any(said.startswith(code) and not said[len(code) : len(code) + 1].isalnum() for code in bare):
        raise InvalidResponse(f"the model answered {preview(completion.text)}, which is none of the labels")
    tokens = [(_bare(token), math.exp(min(logprob, 0))) for token, logprob in completion.first_tokens]
    masses = [math.fsum(mass for token, mass in tokens if token and code.startswith(token)) for code in bare]
    if not (total := math.fsum(masses)):
        raise InvalidResponse("none of the likeliest first tokens begins a label")
    return [mass / total for mass in masses]


def _answer(output: Any, completion: Completion, probabilities: str | None = None) -> Answer:
    metadata = completion.metadata | ({"probabilities": probabilities} if probabilities else {})
    return Answer(
        output, None, completion.tool_calls, completion.usage, None, completion.served_model, metadata or None
    )
