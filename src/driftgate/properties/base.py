"""What every transformation has: seeded draws, and a list of steps that can be applied and made smaller."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from driftgate.contracts.properties import Property
from driftgate.runs.pairs import Presentation, Steps

P = TypeVar("P", bound=Property)
T = TypeVar("T")


class Skip(Exception):
    """The property does not apply to this case."""


class Variant(NamedTuple):
    input: Any
    presentation: Presentation | None = None


class Scene(NamedTuple):
    """`spellings` gives the backend's own name for a label, where it has one."""

    labels: list[str]
    spellings: dict[str, str]
    text_field: str | None


class Dice:
    """Draws that depend on the seed, the property and the case alone, and not on the version of Python."""

    def __init__(self, seed: int, name: str, case_id: str) -> None:
        self._source = f"{seed}\x1f{name}\x1f{case_id}".encode()
        self._pool = 0

    def below(self, bound: int) -> int:
        if self._pool >> 64 < bound:
            self._source = hashlib.sha256(self._source).digest()
            self._pool = int.from_bytes(self._source)
        self._pool, drawn = divmod(self._pool, bound)
        return drawn

    def choice(self, items: Sequence[T]) -> T:
        return items[self.below(len(items))]

    def distinct(self, bound: int, count: int) -> list[int]:
        """Up to `count` different numbers below `bound`, in the order drawn."""
        moved: dict[int, int] = {}
        drawn = []
        for index in range(min(count, bound)):
            pick = index + self.below(bound - index)
            drawn.append(moved.get(pick, pick))
            moved[pick] = moved.get(index, index)
        return drawn


class Transformation(Generic[P]):
    # Whether a failure is worth making smaller: deleting words from a paraphrase or an inversion changes its meaning.
    shrinks: ClassVar[bool] = True

    def __init__(self, settings: P, scene: Scene) -> None:
        self.settings = settings
        self.scene = scene

    def draw(self, given: Any, dice: Dice) -> Iterator[Steps]:
        raise NotImplementedError

    def apply(self, given: Any, steps: Steps) -> Variant | None:
        """None if the steps make no usable request."""
        raise NotImplementedError

    def smaller(self, steps: Steps) -> Iterator[Steps]:
        if len(steps) > 1:
            for index in range(len(steps)):
                yield steps[:index] + steps[index + 1 :]

    def variants(self, given: Any, dice: Dice) -> list[tuple[Steps, Variant]]:
        """The draws that change something, each once."""
        kept, seen = [], [Variant(given), None]
        for steps in self.draw(given, dice):
            if (variant := self.apply(given, steps)) not in seen and variant:
                seen.append(variant)
                kept.append((steps, variant))
        if not kept:
            raise Skip("no variant differs from the original")
        return kept


def _last_user_message(messages: list[Any]) -> int:
    for index in reversed(range(len(messages))):
        message = messages[index]
        if isinstance(message, dict) and message.get("role") == "user" and isinstance(message.get("content"), str):
            return index
    raise Skip("the input is a list with no user message")


def text_of(given: Any, field: str | None) -> str:
    """The text that is edited: the input, its `text_field`, or the last thing that the user said."""
    if isinstance(given, str):
        return given
    if isinstance(given, list):
        return str(given[_last_user_message(given)]["content"])
    if field is None:
        raise Skip("the input is an object, and fuzz.text_field is not set")
    if not isinstance(text := given.get(field), str):
        raise Skip(f"the input has no text under '{field}'")
    return text


def with_text(given: Any, field: str | None, text: str) -> Any:
    if isinstance(given, list):
        index = _last_user_message(given)
        return [*given[:index], given[index] | {"content": text}, *given[index + 1 :]]
    return text if isinstance(given, str) else given | {field: text}


class TextEdit(Transformation[P]):
    def draw(self, given: Any, dice: Dice) -> Iterator[Steps]:
        return self.draw_edits(text_of(given, self.scene.text_field), dice)

    def apply(self, given: Any, steps: Steps) -> Variant | None:
        field = self.scene.text_field
        return Variant(with_text(given, field, self.edit(text_of(given, field), steps)))

    def draw_edits(self, text: str, dice: Dice) -> Iterator[Steps]:
        raise NotImplementedError

    def edit(self, text: str, steps: Steps) -> str:
        raise NotImplementedError
