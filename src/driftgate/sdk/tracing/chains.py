"""The tools, prompts and models of a LangChain chain or a LangGraph graph, found without running it."""

import functools
import inspect
import sys
from collections.abc import Iterable, Iterator
from types import CellType, CodeType
from typing import Any

from driftgate.agents.span_attributes import described_tools
from driftgate.errors import DriftgateError
from driftgate.sdk.tracing.signatures import describe_tool

_LIBRARIES = ("langchain.", "langchain_core.", "langgraph.")
_NAMES = ("model_name", "model", "model_id", "deployment_name")
# As in `self.settings.llm`.
_MOST_DOTS = 2
_SETTINGS = ("temperature", "top_p", "max_tokens")


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names_in(inner) if isinstance(inner, CodeType) else ()


def _is_of_the_library(value: Any) -> bool:
    return any(str(kind.__module__).startswith(_LIBRARIES) for kind in type(value).__mro__)


def _used_by(function: Any, *owners: Any) -> list[Any]:
    """What its closure, its defaults and its globals hold, and those of their attributes that it names."""
    held = [cell.cell_contents for cell in function.__closure__ or () if cell != CellType()]
    held += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    names = [] if str(function.__module__).startswith(_LIBRARIES) else [*dict.fromkeys(_names_in(function.__code__))]
    named = [function.__globals__[name] for name in names if name in function.__globals__]
    holders = [*held, *named, *owners]
    for _ in range(_MOST_DOTS):
        found = (inspect.getattr_static(holder, name, None) for holder in holders for name in names)
        holders = [*{id(each): each for each in found if each is not None}.values()]
        named += holders
    # Helpers are followed within the node's own module only.
    return held + [each for each in named if not inspect.isfunction(each) or each.__module__ == function.__module__]


def _held_by(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if inspect.isfunction(value):
        return _used_by(value)
    if _is_of_the_library(value):
        return getattr(value, "__dict__", {}).values()
    function, owner = (value.__func__, value.__self__) if inspect.ismethod(value) else (type(value).__call__, value)
    return [*_used_by(function, owner), getattr(owner, "__dict__", None)] if inspect.isfunction(function) else ()


def _numbered(name: str, values: list[Any]) -> dict[str, Any]:
    distinct = [value for index, value in enumerate(values) if value not in values[:index]]
    return {f"{name}_{number}" if number > 1 else name: value for number, value in enumerate(distinct, 1)}


def _model(model: Any, bound: dict[str, Any]) -> list[dict[str, Any]]:
    names = [bound.get("model"), *(getattr(model, key, None) for key in _NAMES)]
    name = next((value for value in names if isinstance(value, str) and value), None)
    settings = {key: value for key in _SETTINGS if (value := bound.get(key, getattr(model, key, None))) is not None}
    return [{"model": name} | settings] if name else []


def parts_of(chain: Any) -> dict[str, Any]:
    if "langchain_core" not in sys.modules or not _is_of_the_library(chain):
        raise DriftgateError(f"`chain` is a LangChain runnable or a LangGraph graph, not a {type(chain).__name__}")
    from langchain_core.language_models import BaseLanguageModel
    from langchain_core.messages import SystemMessage
    from langchain_core.prompts import PromptTemplate
    from langchain_core.runnables.base import RunnableBindingBase
    from langchain_core.tools import BaseTool

    tools: dict[str, Any] = {}
    prompts, models = list[str](), list[dict[str, Any]]()
    waiting, seen = [chain], dict[int, Any]()
    while waiting:
        if id(value := waiting.pop()) in seen:
            continue
        seen[id(value)] = value
        # `with_retry` puts a wrapper of its own between a model and what was bound to it.
        inner, bound = value, dict[str, Any]()
        while isinstance(inner, RunnableBindingBase):
            bound = {**inner.kwargs, **bound}
            inner = inner.bound
        if isinstance(value, BaseTool):
            tools.setdefault(value.name, describe_tool(value))
        elif isinstance(inner, BaseLanguageModel):
            models += _model(inner, bound)
            # What the model is offered outranks what a tool says of itself, as in a trace.
            tools |= {tool["name"]: tool for tool in described_tools(bound.get("tools"))}
        elif isinstance(value, SystemMessage | PromptTemplate):
            prompts.append(value.template if isinstance(value, PromptTemplate) else str(value.text))
        else:
            waiting += reversed(list(_held_by(value)))
    return {"tools": [*tools.values()], "prompts": _numbered("system", prompts), "models": _numbered("default", models)}
