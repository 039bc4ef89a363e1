"""Importing the user's functions, and calling them so that they can neither hang nor end the run."""

import asyncio
import contextlib
import contextvars
import importlib
import inspect
import os
import queue
import sys
import threading
import warnings
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from driftgate.errors import DriftgateError, describe, suggest

_IDLE_THREAD_S = 5
# Folders that were put on the import path, for this contract or an earlier one.
_folders_used: set[Path] = set()
# Where each module that changes folder on import went; it is imported only once, and may serve several contracts.
_folders_chosen: dict[ModuleType, Path] = {}


def import_function(name: str, folders: list[Path]) -> Callable[..., Any]:
    """The working directory is left where the module wants it, for the caller to restore."""
    (module_name, _, attribute), before = name.partition(":"), Path.cwd()
    _import_from([folder.resolve() for folder in folders])
    try:
        module = _imported(module_name.removesuffix(".py"))
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        where = " or ".join(dict.fromkeys(f"'{folder}'" for folder in folders))
        own = isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}.")
        advice = f"; it must be in {where}, or installed" if own else ""
        raise DriftgateError(f"cannot import '{module_name}': {describe(error)}{advice}") from error
    if Path.cwd() != before:
        _folders_chosen[module] = Path.cwd()
    os.chdir(_folders_chosen.get(module, before))
    try:
        function: Any = reduce(getattr, attribute.split("."), module)
    except AttributeError as error:
        offered = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        advice = suggest(attribute, offered) if offered else "it defines no function"
        raise DriftgateError(f"'{module_name}' has no '{attribute}'; {advice}") from error
    if not callable(function):
        raise DriftgateError(f"'{name}' is not a function")
    return function  # type: ignore[no-any-return]


def _imported(name: str) -> ModuleType:
    """Some modules need a running event loop as they load, as under uvicorn, and others run one of their own."""
    try:
        return importlib.import_module(name)
    except RuntimeError as error:
        if "event loop" not in str(error):
            raise
        warnings.filterwarnings("ignore", "coroutine .* was never awaited", module=__name__)
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1, initializer=lambda: asyncio.set_event_loop(asyncio.new_event_loop())) as thread:
        return thread.submit(importlib.import_module, name).result()


def _import_from(folders: list[Path]) -> None:
    """Two contracts may each have an `app.py`, and the second must not be handed the first one's."""
    _folders_used.update(folders)
    for name, module in list(sys.modules.items()):
        if "." not in name and (home := _home_of(module)) in _folders_used:
            nearest = next((f for f in folders if (f / f"{name}.py").is_file() or (f / name).is_dir()), home)
            if nearest != home:
                for loaded in [key for key in sys.modules if key.partition(".")[0] == name]:
                    del sys.modules[loaded]
    first = list(dict.fromkeys(map(str, folders)))
    sys.path[:] = first + [entry for entry in sys.path if entry not in first]
    importlib.invalidate_caches()


def _home_of(module: Any) -> Path | None:
    """The entry of the import path under which a top-level module was found."""
    attributes = getattr(module, "__dict__", {})
    place = next(iter(attributes.get("__path__") or ()), None) or attributes.get("__file__")
    return Path(place).parent if isinstance(place, str) else None


class CodeExited(Exception):
    """The function raised something that would have ended the process, such as `sys.exit(0)` or `pytest.skip()`."""


class _Threads:
    """A pool of daemon threads. The standard pool waits at exit for calls that hang."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def run(self, job: Callable[[], Any]) -> asyncio.Future[Any]:
        future = asyncio.get_running_loop().create_future()
        self._jobs.put((partial(contextvars.copy_context().run, job), future))
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._work, name="driftgate-call", daemon=True).start()
        return future

    def _work(self) -> None:
        while True:
            try:
                job, future = self._jobs.get(timeout=_IDLE_THREAD_S)
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return
                continue
            try:
                outcome: tuple[Any, BaseException | None] = (job(), None)
            except BaseException as error:
                outcome = (None, error)
            self._idle.release()
            # The run may have ended while this call hung.
            with contextlib.suppress(RuntimeError):
                future.get_loop().call_soon_threadsafe(_settle, future, outcome)


def _settle(future: asyncio.Future[Any], outcome: Any) -> None:
    if not future.done():
        future.set_result(outcome)


class UserFunction:
    """Calls an async function on the event loop, and any other in a thread."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._is_async = inspect.iscoroutinefunction(function)
        self._threads = _Threads()

    async def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            if self._is_async:
                # A function that never really waits would otherwise keep Ctrl-C from being seen.
                await asyncio.sleep(0)
                return await self.function(*args, **kwargs)
            value, error = await self._threads.run(partial(self.function, *args, **kwargs))
            if error:
                raise error
            return await value if inspect.isawaitable(value) else value
        except (Exception, KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise CodeExited(describe(error)) from error
