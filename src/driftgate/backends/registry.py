"""Backends by provider name. Each loads on first use, so a run imports only what it needs."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from driftgate.backends.base import Backend, Setting
from driftgate.contracts.backends import PythonSettings
from driftgate.contracts.endpoints import BackendSettings
from driftgate.contracts.models import MODEL_PROVIDERS

RECORDED = BackendSettings(provider="recorded")
_CLASSES = {
    "recorded": "driftgate.backends.mock:RecordedBackend",
    "mock": "driftgate.backends.mock:MockBackend",
    "http": "driftgate.backends.http:HttpBackend",
    "systemone": "driftgate.backends.systemone:SystemOneBackend",
    "python": "driftgate.backends.python:PythonBackend",
    "command": "driftgate.backends.command:CommandBackend",
    **dict.fromkeys(MODEL_PROVIDERS, "driftgate.backends.model:ModelBackend"),
}


def build(settings: BackendSettings, setting: Setting) -> Backend[Any]:
    kind: type[Backend[Any]] = resolve_name(_CLASSES.get(settings.provider, "driftgate.backends.plugin:PluginBackend"))
    return kind(settings, setting)


def from_function(function: Callable[..., Any], setting: Setting) -> Backend[Any]:
    from driftgate.backends.python import PythonBackend

    module, name = (getattr(function, key, getattr(type(function), key)) for key in ("__module__", "__qualname__"))
    settings = PythonSettings(provider="python", function=f"{module}:{name}")
    return PythonBackend(settings, setting, function)
