"""Backends by provider name. Each loads on first use, so a run imports only what it needs."""

import importlib
from collections.abc import Callable
from typing import Any

from driftgate.backends.base import Backend, Setting
from driftgate.contracts.backends import PythonSettings
from driftgate.contracts.endpoints import BackendSettings
from driftgate.contracts.models import MODEL_PROVIDERS

RECORDED = BackendSettings(provider="recorded")
_CLASSES = {
    "recorded": ("mock", "RecordedBackend"),
    "mock": ("mock", "MockBackend"),
    "http": ("http", "HttpBackend"),
    "systemone": ("systemone", "SystemOneBackend"),
    "python": ("python", "PythonBackend"),
    "command": ("command", "CommandBackend"),
    **dict.fromkeys(MODEL_PROVIDERS, ("model", "ModelBackend")),
}


def build(settings: BackendSettings, setting: Setting) -> Backend[Any]:
    module, name = _CLASSES.get(settings.provider, ("plugin", "PluginBackend"))
    backend: Backend[Any] = getattr(importlib.import_module(f"driftgate.backends.{module}"), name)(settings, setting)
    return backend


def from_function(function: Callable[..., Any], setting: Setting) -> Backend[Any]:
    from driftgate.backends.python import PythonBackend

    module, name = (getattr(function, key, getattr(type(function), key)) for key in ("__module__", "__qualname__"))
    settings = PythonSettings(provider="python", function=f"{module}:{name}")
    return PythonBackend(settings, setting, function)
