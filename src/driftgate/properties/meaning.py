"""Changes to the input that should move the answer in a known direction."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from driftgate.contracts import properties
from driftgate.properties.base import Dice, Skip, TextEdit, Transformation, Variant
from driftgate.runs.pairs import Steps


def _pattern(find: str, whole_word: bool) -> str:
    return rf"(?<!\w){re.escape(find)}(?!\w)" if whole_word else re.escape(find)


class Inversion(TextEdit[properties.Inversion]):
    shrinks = False

    def draw_edits(self, text: str, dice: Dice) -> Iterator[Steps]:
        matching = [rule for rule in self.settings.rewrites if re.search(_pattern(rule.find, rule.whole_word), text)]
        if not matching:
            raise Skip("no rewrite matches the text")
        for rule in itertools.islice(matching, self.settings.samples):
            yield [{"find": rule.find, "replace": rule.replace} | ({"whole_word": True} if rule.whole_word else {})]

    def edit(self, text: str, steps: Steps) -> str:
        (step,) = steps
        return re.sub(_pattern(step["find"], "whole_word" in step), lambda _: str(step["replace"]), text, count=1)


class Monotonic(Transformation[properties.Monotonic]):
    shrinks = False

    def draw(self, given: Any, dice: Dice) -> Iterator[Steps]:
        field = self.settings.field
        if not isinstance(given, dict) or type(given.get(field)) not in (int, float):
            raise Skip(f"the input has no number under '{field}'")
        return ([{"field": field, "delta": delta}] for delta in self.settings.deltas)

    def apply(self, given: Any, steps: Steps) -> Variant | None:
        field, delta = steps[0]["field"], steps[0]["delta"]
        stays_whole = type(given[field]) is int and delta == int(delta)
        return Variant(given | {field: given[field] + (int(delta) if stays_whole else delta)})
