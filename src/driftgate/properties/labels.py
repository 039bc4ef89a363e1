"""Changes to how a decision's labels are shown."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from driftgate.contracts import properties
from driftgate.properties.base import Dice, Transformation, Variant
from driftgate.runs.pairs import Steps

_STYLES: dict[str, Callable[[str, int], str]] = {
    "upper": lambda label, _: label.upper(),
    "lower": lambda label, _: label.lower(),
    "capitalized": lambda label, _: label[:1].upper() + label[1:],
    "lettered": lambda label, index: f"{chr(65 + index) if index < 26 else index + 1}) {label}",
    "numbered": lambda label, index: f"{index + 1}. {label}",
    "quoted": lambda label, _: f'"{label}"',
    "bracketed": lambda label, _: f"[{label}]",
}


class OptionOrder(Transformation[properties.OptionOrder]):
    def draw(self, given: Any, dice: Dice) -> Iterator[Steps]:
        count = len(self.scene.labels)
        orders = [list(range(count))]
        wanted = min(self.settings.samples, math.factorial(min(count, 6)) - 1)
        while len(orders) <= wanted:
            if (order := dice.distinct(count, count)) not in orders:
                orders.append(order)
                yield [{"order": order}]

    def apply(self, given: Any, steps: Steps) -> Variant | None:
        return Variant(given, [self._unchanged[index] for index in steps[0]["order"]])

    @cached_property
    def _unchanged(self) -> list[tuple[str, str]]:
        return [(label, label) for label in self.scene.labels]

    def smaller(self, steps: Steps) -> Iterator[Steps]:
        order = steps[0]["order"]
        for index in range(len(order) - 1):
            swapped = [*order[:index], order[index + 1], order[index], *order[index + 2 :]]
            if order[index] > order[index + 1] and swapped != sorted(order):
                yield [{"order": swapped}]


class LabelFormat(Transformation[properties.LabelFormat]):
    def _spelling(self, label: str) -> str:
        return self.scene.spellings.get(label, label)

    def _shown(self, step: dict[str, Any]) -> str:
        label = step["label"]
        return step.get("alias") or _STYLES[step["style"]](self._spelling(label), self.scene.labels.index(label))

    @cached_property
    def _all(self) -> list[Steps]:
        labels, aliases = self.scene.labels, self.settings.aliases
        variants = [[{"label": label, "style": style} for label in labels] for style in self.settings.styles]
        for rank in range(max(map(len, aliases.values()), default=0)):
            variants.append(
                [{"label": name, "alias": aliases[name][rank]} for name in labels if aliases.get(name, [])[rank:]]
            )
        changing = (
            [step for step in steps if self._shown(step) != self._spelling(step["label"])] for steps in variants
        )
        return [steps for steps in changing if steps and self.apply(None, steps)]

    def draw(self, given: Any, dice: Dice) -> Iterator[Steps]:
        return (self._all[index] for index in dice.distinct(len(self._all), self.settings.samples))

    def apply(self, given: Any, steps: Steps) -> Variant | None:
        changed = {step["label"]: self._shown(step) for step in steps}
        presentation = [(changed.get(label, self._spelling(label)), label) for label in self.scene.labels]
        return Variant(given, presentation) if len({shown for shown, _ in presentation}) == len(presentation) else None
