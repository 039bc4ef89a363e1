"""Making a failure smaller: first fewer changes, then less text."""

import difflib
import re
from collections.abc import Awaitable, Callable
from typing import Any

from driftgate.properties.base import Skip, Transformation, Variant, text_of, with_text
from driftgate.runs.comparison import Comparer, Outcome
from driftgate.runs.pairs import Example, Pair, Reduced, Shrunk

# Asks for one variant, and gives back an example that is not yet compared.
Ask = Callable[[Variant], Awaitable[Example]]
_WORD = re.compile(r"\s*\S+\s*")
# With fewer, what is left no longer says anything that a person could find wrong.
_FEWEST_WORDS = 4
# A piece of text as it stands in the original and in the changed input.
_Piece = tuple[str, str]


def _fields(example: Example) -> dict[str, Any]:
    return {name: getattr(example, name) for name in Example.__struct_fields__}


async def reduce_steps(
    pair: Pair,
    given: Any,
    before: Outcome,
    transformation: Transformation[Any],
    comparer: Comparer,
    ask: Ask,
    budget: int,
) -> Reduced | None:
    """Greedy: adopt the first smaller list of steps that still fails, and start again from it."""
    best, steps, calls = None, pair.steps, 0
    candidates = transformation.smaller(steps)
    while calls < budget and (smaller := next(candidates, None)):
        variant = transformation.apply(given, smaller)
        if variant is None or variant == Variant(given):
            continue
        calls += 1
        comparer.judge(example := await ask(variant), before)
        if example.violations:
            best = example
            steps = smaller
            candidates = transformation.smaller(smaller)
    return Reduced(**_fields(best), steps=steps, backend_calls=calls) if best else None


def _pieces(original: str, changed: str) -> list[_Piece]:
    """Words that both texts have, one to a piece, and the differences between them."""
    left, right = _WORD.findall(original), _WORD.findall(changed)
    was, now = ([word.strip().casefold() for word in words] for words in (left, right))
    pieces: list[_Piece] = []
    for _, a, b, c, d in difflib.SequenceMatcher(None, was, now, autojunk=len(left) > 1000).get_opcodes():
        pieces += (
            zip(left[a:b], right[c:d], strict=True) if b - a == d - c else [("".join(left[a:b]), "".join(right[c:d]))]
        )
    return pieces


def _sentences(pieces: list[_Piece]) -> list[_Piece]:
    joined: list[_Piece] = []
    for left, right in pieces:
        if not joined or joined[-1][1].rstrip().endswith((".", "!", "?")):
            joined.append(("", ""))
        joined[-1] = (joined[-1][0] + left, joined[-1][1] + right)
    return joined


class TextShrinker:
    """Deletes the same sentences, and then words, from the original and the changed input while the failure remains."""

    def __init__(
        self, failure: Example, given: Any, field: str | None, comparer: Comparer, ask: Ask, budget: int
    ) -> None:
        self._failure = failure
        self._given = given
        self._field = field
        self._comparer = comparer
        self._ask = ask
        self._budget = budget
        self._calls = 0
        self._fewest_words = 1
        self._tried: set[tuple[str, str]] = set()
        self._best: tuple[Example, Example] | None = None

    async def shrink(self) -> Shrunk | None:
        try:
            original, changed = (text_of(given, self._field) for given in (self._given, self._failure.input))
        except Skip:
            return None
        self._spacing_is_the_change = original != changed and original.split() == changed.split()
        pieces = _pieces(original, changed)
        sentences = await self._sweep(_sentences(pieces), 1)
        pieces = _pieces(*map("".join, zip(*sentences, strict=True))) if self._best else pieces
        self._fewest_words = _FEWEST_WORDS
        size = max(1, len(pieces) // 2)
        while self._calls + 2 <= self._budget:
            count = len(pieces)
            pieces = await self._sweep(pieces, size)
            if size == 1 and len(pieces) == count:
                break
            size = max(1, min(size, len(pieces)) // 2)
        if self._best is None:
            return None
        before, after = self._best
        originals = {"original_input": before.input, "original_result": before.result, "original_answer": before.answer}
        return Shrunk(**_fields(after), **originals, backend_calls=self._calls)

    async def _sweep(self, pieces: list[_Piece], size: int) -> list[_Piece]:
        start = 0
        while start < len(pieces) and self._calls + 2 <= self._budget:
            if await self._still_fails(rest := pieces[:start] + pieces[start + size :]):
                pieces = rest
            else:
                start += size
        return pieces

    async def _still_fails(self, pieces: list[_Piece]) -> bool:
        original = "".join(left for left, _ in pieces).strip()
        changed = "".join(right for _, right in pieces)
        # Deleting the last word leaves the space before it, which is no part of the change.
        if not self._spacing_is_the_change or (pieces and pieces[-1][0] == pieces[-1][1]):
            changed = changed.rstrip()
        failure = self._failure
        is_same = original == changed and not failure.presentation
        if is_same or len(original.split()) < self._fewest_words or (original, changed) in self._tried:
            return False
        self._tried.add((original, changed))
        before = await self._answer(original, None)
        if not failure.comparison or before.choice != failure.comparison.selected_before:
            return False
        self._comparer.judge(after := await self._answer(changed, failure.presentation), before.outcome)
        if (
            not after.violations
            or not after.comparison
            or after.comparison.selected_after != failure.comparison.selected_after
        ):
            return False
        self._best = before, after
        return True

    async def _answer(self, text: str, presentation: Any) -> Example:
        self._calls += 1
        return await self._ask(Variant(with_text(self._given, self._field, text), presentation))
