"""The user's own Python function, sync or async."""

import inspect
import os
import sys
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any

import msgspec

from driftgate.backends import wire
from driftgate.backends.base import Setting
from driftgate.backends.local import LocalBackend
from driftgate.backends.user_code import CodeExited, UserFunction, import_function
from driftgate.contracts import under_test
from driftgate.contracts.answers import Answer, Request
from driftgate.contracts.backends import PythonSettings
from driftgate.errors import BackendError, DriftgateError, InvalidResponse, describe
from driftgate.files.json_text import plain, plain_exactly
from driftgate.providers.statuses import MODEL_UNAVAILABLE, status_error

# What the function gets, after the input, if it has a parameter of that name.
_OFFERED: dict[str, Callable[[Request], Any]] = {
    "labels": lambda request: request.labels,
    "history": lambda request: request.history,
    "conversation_id": Request.conversation_id,
}


class PythonBackend(LocalBackend[PythonSettings]):
    def __init__(self, settings: PythonSettings, setting: Setting, function: Callable[..., Any] | None = None) -> None:
        super().__init__(settings, setting)
        self._function = function
        if function:
            self.uncacheable = "a function passed in may hold state that no fingerprint of its code shows"

    async def open(self) -> None:
        self._our_folder = Path.cwd()
        if self.is_under_test:
            under_test.begin(self)
        try:
            self._call = UserFunction(self._function or import_function(self.settings.function, self.folders))
        except BaseException:
            await self.close()
            raise
        parameters = _parameters(self._call.function)
        self._wanted = [name for name in _OFFERED if name in parameters and name not in self.settings.kwargs]
        if not self.decision and "labels" in self._wanted:
            self._wanted.remove("labels")

    async def close(self) -> None:
        under_test.end(self)
        os.chdir(self._our_folder)

    def spellings(self) -> dict[str, str] | None:
        return {} if "labels" in self._wanted else None

    def details(self) -> dict[str, Any]:
        return {"function": self.settings.function}

    def code(self) -> tuple[list[Path], list[Path]]:
        module_name = self.settings.function.partition(":")[0]
        package = getattr(sys.modules.get(module_name.partition(".")[0]), "__path__", [])
        file = getattr(sys.modules.get(module_name), "__file__", None)
        return [Path(folder) for folder in package], [Path(file)] if file else []

    async def ask(self, request: Request) -> Answer:
        given, kwargs = request.case.input, self.settings.kwargs
        if request.conversation and not {"history", "conversation_id"}.intersection(self._wanted):
            given = request.messages
        if self._wanted:
            kwargs = kwargs | plain({name: _OFFERED[name](request) for name in self._wanted})
        # A copy, so that the function cannot change the case.
        return await answer_from(self._call, given if type(given) is str else plain(given), **kwargs)


def _parameters(function: Callable[..., Any]) -> Container[str]:
    try:
        return list(inspect.signature(function).parameters)[1:]
    except ValueError:
        return ()


async def answer_from(call: UserFunction, /, *args: Any, **kwargs: Any) -> Answer:
    try:
        value = await call(*args, **kwargs)
    except DriftgateError:
        raise
    except Exception as error:
        raise _as_backend_error(error) from error
    fields = msgspec.structs.asdict(value) if isinstance(value, Answer) else {"output": value}
    try:
        if isinstance(fields["output"], bytes | bytearray):
            raise TypeError("bytes are not text or JSON; decode them")
        judged = {
            name: fields.pop(name) for name in ("output", "context", "tool_calls") if fields.get(name) is not None
        }
        return wire.to_answer(plain_exactly(judged) | (plain(fields) if fields else {}))
    except (TypeError, RecursionError) as error:
        raise InvalidResponse(f"the function's return value cannot be stored: {error}") from error


def _as_backend_error(error: Exception) -> BackendError:
    """The errors of model SDKs and HTTP clients carry a status, which tells a bad key from a passing fault."""
    message = str(error) if isinstance(error, CodeExited) else describe(error)
    response = getattr(error, "response", None)
    status = getattr(error, "status_code", None) or getattr(response, "status_code", None)
    if not isinstance(status, int):
        return BackendError(message, kind="exception")
    headers = getattr(response, "headers", None) or {}
    return status_error(status, headers, message, retried=MODEL_UNAVAILABLE, detail=message)
