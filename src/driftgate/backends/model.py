"""A chat model with a prompt. It answers a decision through log probabilities, or by stating probabilities."""

import math
import string
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from driftgate.backends.base import Setting
from driftgate.backends.chat import ChatBackend
from driftgate.contracts.answers import Answer, Request
from driftgate.contracts.cases import fold
from driftgate.contracts.endpoints import public_url
from driftgate.contracts.models import FromFile, ModelSettings
from driftgate.contracts.placeholders import compile_prompt, prompt_fault
from driftgate.contracts.usage import Usage, add_usage
from driftgate.errors import InvalidInput
from driftgate.files.json_text import BadJson, as_text, parse, preview, unfence
from driftgate.files.text import read_text
from driftgate.providers.chat import Completion, Message, NoLogprobs, Schema, UnusableAnswer

_MAX_LOGPROB_LABELS = 20
_DECORATION = " \n\t\"'`*.)"


class ModelBackend(ChatBackend):
    retries_timeouts = True

    def __init__(self, settings: ModelSettings, setting: Setting) -> None:
        super().__init__(settings, setting)
        self._templates: list[str] = []
        self._prompt = self._template(settings.prompt, needs_case=True)
        self._system_prompt = self._template(settings.system_prompt, needs_case=False)
        self._tries_logprobs = settings.probabilities != "stated" and settings.gives_logprobs

    def _template(self, source: str | FromFile | None, *, needs_case: bool) -> Callable[[Request], str] | None:
        if isinstance(source, FromFile):
            file = read_text(self.folders[0] / source.file)
            if fault := prompt_fault(file.text, needs_case=needs_case):
                raise InvalidInput.at(file.path, None, fault)
            self._templates.append(source := file.text)
        return None if source is None else compile_prompt(source)

    def details(self) -> dict[str, Any]:
        return {"url": public_url(self._chat.url)}

    def identity(self) -> list[Any]:
        return [*super().identity(), self._templates]

    def worst_cost(self, request: Request) -> float | None:
        if self.decision is None:
            return self._chat.worst_cost(self._messages(request))
        if self.decision.answers == "label":
            return self._chat.worst_cost(self._for_label(request))
        costs = []
        if self._tries_logprobs and len(request.labels) <= _MAX_LOGPROB_LABELS:
            costs.append(self._chat.worst_cost(self._for_logprobs(request)))
        if self.settings.probabilities != "logprobs":
            costs.append(self._chat.worst_cost(self._for_statement(request), schema=_probabilities(request.labels)))
        return None if None in costs else math.fsum(filter(None, costs))

    async def ask(self, request: Request) -> Answer:
        if self.decision is None:
            completion = await self._chat.complete(self._messages(request))
            return msgspec.structs.replace(_answer(completion.text, completion), tool_calls=completion.tool_calls or [])
        if self.decision.answers == "label":
            completion = await self._chat.complete(self._for_label(request))
            return _answer(_label_in(completion.text, request.labels), completion)
        spent = None
        if self._tries_logprobs:
            insists = self.settings.probabilities == "logprobs"
            try:
                completion = await self._with_logprobs(request)
            except NoLogprobs:
                if insists:
                    raise
            else:
                if completion.first_tokens:
                    shares = _shares(completion, _codes(request.labels))
                    return _answer(dict(zip(request.labels, shares, strict=True)), completion, "logprobs")
                spent = completion.usage
                if insists:
                    raise UnusableAnswer("the server gave no log probabilities; set `probabilities: stated`", spent)
            self._tries_logprobs = False
        return await self._by_statement(request, spent)

    def _messages(self, request: Request, instruction: str = "") -> list[Message]:
        case = request.case
        system = case.system_prompt
        if system is None and self._system_prompt:
            system = self._system_prompt(request)
        system = "\n\n".join(filter(None, (system, instruction)))
        messages: list[Message] = [{"role": "system", "content": system}] if system else []
        if self._prompt:
            return [*messages, *request.history, {"role": "user", "content": self._prompt(request)}]
        if case.context:
            messages.append({"role": "user", "content": "Context:\n\n" + "\n\n".join(map(as_text, case.context))})
        return messages + request.messages

    def _for_decision(self, request: Request, how: str) -> list[Message]:
        task = self.decision and (self.decision.description or f"Decide '{self.decision.name}' for the input.")
        return self._messages(request, f"{task}\n{how}")

    def _for_label(self, request: Request) -> list[Message]:
        return self._for_decision(request, f"Answer with exactly one of: {', '.join(request.labels)}.")

    def _for_logprobs(self, request: Request) -> list[Message]:
        labels = request.labels
        if (codes := _codes(labels)) is labels:
            how = f"Answer with exactly one of these, and nothing else: {', '.join(labels)}"
        else:
            options = "".join(f"\n{code}) {label}" for code, label in zip(codes, labels, strict=True))
            how = f"Answer with the letter of one option, and nothing else:{options}"
        return self._for_decision(request, how)

    def _for_statement(self, request: Request) -> list[Message]:
        how = "Answer with one JSON object that gives each of these labels its probability, summing to 1"
        return self._for_decision(request, f"{how}: {as_text(request.labels)}")

    async def _with_logprobs(self, request: Request) -> Completion:
        if len(request.labels) > _MAX_LOGPROB_LABELS:
            raise NoLogprobs(f"log probabilities cover at most {_MAX_LOGPROB_LABELS} labels")
        return await self._chat.complete(self._for_logprobs(request), logprobs=True)

    async def _by_statement(self, request: Request, spent: Usage | None) -> Answer:
        try:
            completion = await self._chat.complete(self._for_statement(request), schema=_probabilities(request.labels))
        except UnusableAnswer as error:
            error.usage = add_usage(spent, error.usage)
            raise
        completion.usage = add_usage(spent, completion.usage)
        try:
            return _answer(parse(unfence(completion.text), unique_keys=True), completion, "stated")
        except BadJson as error:
            message = f"expected probabilities as JSON, got {preview(completion.text)}"
            advice = "for a model that cannot state them, set decision.answers to 'label'"
            raise UnusableAnswer(f"{message}; {advice}", completion.usage) from error


def _codes(labels: Sequence[str]) -> Sequence[str]:
    """Only the first token has alternatives, so labels that begin alike are given letters."""
    distinct = len({_bare(label)[:1] for label in labels}) == len(labels)
    return labels if distinct else string.ascii_uppercase[: len(labels)]


def _probabilities(labels: Sequence[str]) -> Schema:
    properties = {label: {"type": "number"} for label in labels}
    return {"type": "object", "properties": properties, "required": list(labels), "additionalProperties": False}


def _bare(text: str) -> str:
    return fold(text).strip(_DECORATION + "[]")


def _label_in(text: str, labels: Sequence[str]) -> str:
    """A label may itself end in what looks like decoration, as `Other (misc.)` does."""
    meant = [label for label in labels if label == text.strip()] or [x for x in labels if _bare(x) == _bare(text)]
    return meant[0] if len(meant) == 1 else text.strip(_DECORATION)


def _shares(completion: Completion, codes: Sequence[str]) -> list[float]:
    said = _bare(completion.text)
    bare = [_bare(code) for code in codes]
    # "I think..." begins like "invoice", and must not count for it.
    if not any(said.startswith(code) and not said[len(code) : len(code) + 1].isalnum() for code in bare):
        message = f"the model answered {preview(completion.text)}, which is none of the labels"
        raise UnusableAnswer(f"{message}; ask for one word in `prompt`, after the input", completion.usage)
    tokens = [(_bare(token), math.exp(min(logprob, 0))) for token, logprob in completion.first_tokens]
    masses = [math.fsum(mass for token, mass in tokens if token and code.startswith(token)) for code in bare]
    if not (total := math.fsum(masses)):
        raise UnusableAnswer("none of the likeliest first tokens begins a label", completion.usage)
    return [mass / total for mass in masses]


def _answer(output: Any, completion: Completion, probabilities: str | None = None) -> Answer:
    metadata = completion.metadata | ({"probabilities": probabilities} if probabilities else {})
    return Answer(
        output,
        tool_calls=completion.tool_calls,
        usage=completion.usage,
        model_version=completion.served_model,
        metadata=metadata or None,
    )
