"""Judges as backends, so that the engine gives them its deadlines, retries, budget and cache."""

import importlib.util
import threading
from collections.abc import Callable
from typing import Any

import msgspec

from driftgate.backends.base import Backend, Setting
from driftgate.backends.chat import ChatBackend
from driftgate.backends.user_code import UserFunction
from driftgate.contracts.answers import Answer, Request
from driftgate.contracts.judges import JudgeSettings, NliSettings
from driftgate.contracts.models import ModelSettings
from driftgate.contracts.usage import add_usage
from driftgate.errors import BackendError, DriftgateError, RunStopped, missing_extra
from driftgate.evaluators.rulings import FORMS, read_form
from driftgate.files.json_text import preview
from driftgate.providers.chat import UnusableAnswer
from driftgate.providers.nli import NliModel, TooLong


class ChatJudge(ChatBackend):
    """A request's input is the name of a form, and the messages."""

    retries_timeouts = True

    def __init__(self, settings: ModelSettings, setting: Setting, attempts: int) -> None:
        super().__init__(settings, setting)
        self._attempts = attempts

    def worst_cost(self, request: Request) -> float | None:
        name, messages = request.case.input
        cost = self._chat.worst_cost(messages, schema=FORMS[name].schema())
        return None if cost is None else cost * self._attempts

    async def ask(self, request: Request) -> Answer:
        name, messages = request.case.input
        form, usage, fault = FORMS[name], None, ""
        for _ in range(self._attempts):
            reminder = f"\n\nYour last reply could not be used: {fault}." if fault else ""
            try:
                completion = await self._chat.complete(
                    [messages[0] | {"content": messages[0]["content"] + reminder}, *messages[1:]], schema=form.schema()
                )
            except BackendError as error:
                error.usage = add_usage(usage, error.usage)
                raise
            usage = add_usage(usage, completion.usage)
            try:
                return Answer(msgspec.to_builtins(read_form(completion.text, form)), usage=usage)
            except ValueError as error:
                fault = str(error)
        raise UnusableAnswer(
            f"no usable reply in {self._attempts} attempts: {fault}. It said {preview(completion.text, 2000)}", usage
        )


class NliJudge(Backend[NliSettings]):
    """A request's input is a list of (premise, hypothesis) pairs. The model loads when the first is not cached."""

    async def open(self) -> None:
        if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
            raise missing_extra("the local judge", "nli")
        self._model: Callable[[Any], Any] | None = None
        self._loading = threading.Lock()
        self._call = UserFunction(self._infer)

    def _infer(self, pairs: Any) -> list[list[float]]:
        with self._loading:
            try:
                self._model = self._model or NliModel(self.settings.model)
            except DriftgateError as error:
                raise RunStopped(str(error)) from error
        try:
            return [list(chances) for chances in self._model(pairs)]
        except TooLong as error:
            raise BackendError(str(error)) from error

    async def ask(self, request: Request) -> Answer:
        return Answer(await self._call(request.case.input), usage={"cost_usd": 0.0})


def judge_backends(settings: JudgeSettings) -> dict[str, Backend[Any]]:
    """The judge and then its fallback, by the names that records give them."""
    backends: dict[str, Backend[Any]] = {}
    setting = Setting(None, [])
    for index, member in enumerate(settings.members):
        name = f"{member.provider}/{member.model}" + (" (fallback)" if index else "")
        if isinstance(member, NliSettings):
            backends[name] = NliJudge(member, setting)
        else:
            assert isinstance(member, ModelSettings)
            backends[name] = ChatJudge(member, setting, settings.attempts)
    return backends
