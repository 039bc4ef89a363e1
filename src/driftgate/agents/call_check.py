"""Whether a call, as it stands, fits a manifest."""

from typing import Any

from driftgate.agents.manifests import Manifest
from driftgate.agents.schemas import faults, spelled, validator_for
from driftgate.agents.tool_moves import compare_tools


class CallCheck:
    """A schema seldom forbids a parameter that it has lost, so `old` is needed to know of those."""

    def __init__(self, old: Manifest, new: Manifest) -> None:
        self._new = new
        self._moves = {move.new.name: move for move in compare_tools(old, new)[0].values()}
        self._validators: dict[str, Any] = {}

    def fault(self, name: str, arguments: dict[str, Any] | None) -> str | None:
        if name not in self._new.tools:
            return f"there is no tool '{name}'" if self._new.is_declared else None
        if name not in self._validators:
            self._validators[name] = validator_for(self._new.tools[name].schema)
        if (validator := self._validators[name]) is None or arguments is None:
            return None
        found = move.misfits(arguments) if (move := self._moves.get(name)) else faults(validator, arguments)
        return next((f"{name}({spelled(path)}): {message}" for path, message in found), None)
