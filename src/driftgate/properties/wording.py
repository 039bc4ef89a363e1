"""Changes to the input's text that leave its meaning alone."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from driftgate.contracts import properties
from driftgate.properties.base import Dice, Skip, TextEdit, Variant
from driftgate.runs.pairs import Steps

FRAGMENTS = [
    "The office is closed on Tuesday.",
    "It was cloudy for most of the afternoon.",
    "The lift stops at every floor.",
    "There are four chairs at the table.",
    "The bus leaves from the other side of the square.",
    "This page has a number at the bottom.",
    "The car park is behind the building.",
    "Someone has moved the calendar to the other wall.",
]
_SENTENCE_END = re.compile(r"[.!?]\s+(?=\S)")
_SPACES = re.compile(r"(\s+)")
_WORD = re.compile(r"[^\W\d_]{4,}")
_BETWEEN, _BEFORE, _AFTER = ("  ", "\n", "\t", " \n"), (" ", "\n"), (" ", "\n", "  \n")
_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_NEIGHBOURS = {key: row[max(0, at - 1) : at] + row[at + 1 : at + 2] for row in _KEYBOARD for at, key in enumerate(row)}
_CASINGS: dict[str, Callable[[str], str]] = {
    "upper": str.upper,
    "lower": str.lower,
    "title": lambda text: re.sub(r"(?<!\S)\S", lambda m: m[0].upper(), text),
}


def _sentence_starts(text: str) -> list[int]:
    if not text.strip():
        raise Skip("the text is blank")
    return [len(text) - len(text.lstrip()), *(match.end() for match in _SENTENCE_END.finditer(text))]


def _insert(text: str, steps: Steps) -> str:
    starts = _sentence_starts(text)
    ending = "".join(f" {step['text']}" for step in steps if step["at"] == len(starts))
    for step in reversed(steps):
        if step["at"] < len(starts):
            text = f"{text[: starts[step['at']]]}{step['text']} {text[starts[step['at']] :]}"
    return text + ending


def _placed(fragments: list[str], text: str, dice: Dice) -> Steps:
    boundaries = len(_sentence_starts(text)) + 1
    steps: Steps = [{"at": dice.below(boundaries), "text": fragment} for fragment in fragments]
    return sorted(steps, key=lambda step: step["at"])


class IrrelevantContext(TextEdit[properties.IrrelevantContext]):
    def draw_edits(self, text: str, dice: Dice) -> Iterator[Steps]:
        for _ in range(self.settings.samples):
            yield _placed(
                [dice.choice(self.settings.fragments or FRAGMENTS) for _ in range(self.settings.insertions)], text, dice
            )

    def edit(self, text: str, steps: Steps) -> str:
        return _insert(text, steps)


class RepeatedContext(TextEdit[properties.RepeatedContext]):
    def draw_edits(self, text: str, dice: Dice) -> Iterator[Steps]:
        for _ in range(self.settings.samples):
            yield _placed([dice.choice(self.settings.fragments or FRAGMENTS)] * self.settings.repeats, text, dice)

    def edit(self, text: str, steps: Steps) -> str:
        return _insert(text, steps)


class Whitespace(TextEdit[properties.Whitespace]):
    def draw_edits(self, text: str, dice: Dice) -> Iterator[Steps]:
        runs = _SPACES.findall(text)
        for _ in range(self.settings.samples):
            steps: Steps = []
            for site in sorted(dice.distinct(len(runs) + 2, self.settings.edits)):
                if site == 0:
                    steps.append({"at": "start", "ws": dice.choice(_BEFORE)})
                elif site > len(runs):
                    steps.append({"at": "end", "ws": dice.choice(_AFTER)})
                else:
                    steps.append({"at": site - 1, "ws": dice.choice([ws for ws in _BETWEEN if ws != runs[site - 1]])})
            yield steps

    def edit(self, text: str, steps: Steps) -> str:
        parts, ends = _SPACES.split(text), {"start": "", "end": ""}
        for step in steps:
            if step["at"] in ends:
                ends[step["at"]] = step["ws"]
            else:
                parts[2 * step["at"] + 1] = step["ws"]
        return ends["start"] + "".join(parts) + ends["end"]


class Typos(TextEdit[properties.Typos]):
    """Slips of the finger inside words of four letters or more. Numbers and first letters are left alone."""

    def draw_edits(self, text: str, dice: Dice) -> Iterator[Steps]:
        if not (words := _WORD.findall(text)):
            raise Skip("the text has no word of four letters or more")
        for _ in range(self.settings.samples):
            chosen = sorted(dice.distinct(len(words), self.settings.edits))
            yield [{"at": index, "word": words[index], "typo": _mistyped(words[index], dice)} for index in chosen]

    def edit(self, text: str, steps: Steps) -> str:
        typos = {step["at"]: step["typo"] for step in steps}
        position = iter(range(len(text)))
        return _WORD.sub(lambda match: typos.get(next(position), match[0]), text)


def _mistyped(word: str, dice: Dice) -> str:
    at = 1 + dice.below(len(word) - 2)
    head, letter, following, tail = word[:at], word[at], word[at + 1], word[at + 2 :]
    middles = [
        following + letter,
        following,
        letter * 2 + following,
        *(key + following for key in _NEIGHBOURS.get(letter, "")),
    ]
    return head + dice.choice([middle for middle in middles if middle != letter + following]) + tail


class Casing(TextEdit[properties.Casing]):
    def draw_edits(self, text: str, dice: Dice) -> Iterator[Steps]:
        styles = [style for style in self.settings.styles if _CASINGS[style](text) != text]
        return ([{"style": styles[index]}] for index in dice.distinct(len(styles), self.settings.samples))

    def edit(self, text: str, steps: Steps) -> str:
        return _CASINGS[steps[0]["style"]](text)


class Paraphrase(TextEdit[properties.Paraphrase]):
    """Its steps come from a paraphraser, and one that equals the original is kept, as a test of determinism."""

    shrinks = False

    def edit(self, text: str, steps: Steps) -> str:
        return str(steps[0]["text"])

    def from_texts(self, given: Any, texts: list[str]) -> list[tuple[Steps, Variant]]:
        steps = [[{"text": text}] for text in dict.fromkeys(texts[: self.settings.samples])]
        if not steps:
            raise Skip("the paraphraser gave nothing")
        return [(step, variant) for step in steps if (variant := self.apply(given, step))]
