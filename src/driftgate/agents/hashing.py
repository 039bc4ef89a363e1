"""The two hashes that identify a manifest: the snapshot's and AgentVersion's."""

import hashlib
import json
import unicodedata
from typing import Any

from driftgate.errors import DriftgateError
from driftgate.files.json_text import map_strings
from driftgate.files.text import digest_of

_RUNTIME_ONLY = ("max_retries", "timeout", "rate_limit", "batch_size")
_STEPS = {"temperature": 0.1, "top_p": 0.05}


def snapshot_hash(value: Any) -> str:
    """DecimalAI's SDK hashes the standard library's spelling, spaces and all, and our hashes must equal its."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _lasting(config: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key not in _RUNTIME_ONLY}


def prepared_model(config: dict[str, Any]) -> dict[str, Any]:
    """A model's settings without those that cannot change an answer, and with sampling snapped to steps."""
    return {
        key: round(round(value / _STEPS[key]) * _STEPS[key], 10)
        if key in _STEPS and type(value) in (int, float) and abs(value) < 1e9
        else value
        for key, value in _lasting(config).items()
    }


def surface_hash(surface: str, value: Any) -> str:
    import rfc8785

    if surface == "model_runtime" and isinstance(value, dict):
        value = _lasting(value)
        if isinstance(value.get("generation_config"), dict):
            value["generation_config"] = prepared_model(value["generation_config"])
    try:
        return digest_of(rfc8785.dumps(map_strings(value, lambda text: unicodedata.normalize("NFC", text))))
    except rfc8785.CanonicalizationError as error:
        raise DriftgateError(f"contract.{surface} cannot be hashed: {error}") from error


def contract_hash(contract: dict[str, Any]) -> str:
    return digest_of("\n".join(f"{name}={surface_hash(name, contract[name])}" for name in sorted(contract)).encode())
