"""What a team chooses to do about each size of change. A policy moves verdicts, never impacts."""

from typing import Literal

import msgspec

Action = Literal["keep", "flag", "repair", "replay", "drop"]
Preset = Literal["default", "strict", "permissive"]
Surface = Literal[
    "tool_registry",
    "prompt_stack",
    "model_runtime",
    "output_contract",
    "subagents",
    "workflow",
    "skill_registry",
    "guardrails",
    "context_config",
    "behavioral_policy",
    "environment",
]


class Policy(msgspec.Struct, frozen=True):
    preset: Preset = "default"
    overrides: dict[Surface, dict[Literal["on_minor", "on_moderate", "on_major"], Action]] = {}

    def action(self, surface: Surface, grade: str, default: Action) -> Action:
        chosen = next((a for key, a in self.overrides.get(surface, {}).items() if key == f"on_{grade}"), None)
        # Only a rule can repair.
        if chosen and (chosen != "repair" or default == "repair"):
            return chosen
        if self.preset == "strict":
            if grade == "major":
                return "drop"
            return "replay" if default == "flag" else default
        return "flag" if self.preset == "permissive" and default in ("replay", "drop") else default
