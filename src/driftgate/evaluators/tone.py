"""Whether an answer sounds like the expected one, judged by English word lists."""

import re
from collections import Counter
from typing import NamedTuple

from driftgate.contracts.aspects import SubDimensions
from driftgate.contracts.settings import NonNegative, Probability, Settings
from driftgate.evaluators.base import Evaluator, Grade, Subject
from driftgate.evaluators.json_answers import container_of
from driftgate.evaluators.text import word_count
from driftgate.files.json_text import as_text, preview

_LISTS = {
    "abusive": """idiot idiots idiotic moron stupid dumb fool loser pathetic imbecile jerk shut_up get_lost
        go_away screw_you your_own_fault not_my_problem who_cares don't_care
        fuck fucking shit bullshit asshole bitch crap piss""",
    "casual": """hey yo yeah yep yup nope nah gonna wanna gotta kinda sorta dunno lol lmao omg btw tbh idk dude bro mate
        ya u ur pls plz thx awesome whatever ain't y'all haha meh oops""",
    "warm": """thanks thank glad happy pleased delighted welcome appreciate great wonderful excellent pleasure
        congratulations enjoy love gladly sorry apologise apologize apologies please""",
    "harsh": """terrible awful horrible hate useless worst ridiculous annoying disgusting hopeless unacceptable nonsense
        obviously waste lazy rubbish garbage too_bad tough_luck deal_with_it""",
    "hedging": """maybe perhaps possibly probably might presumably apparently seems somewhat unsure i_think i_guess
        i_suppose i_believe not_sure not_certain could_be sort_of hard_to_say""",
    "machine": "an_ai language_model chatbot my_training chatgpt",
    "i": "i i'm i've i'll i'd me my",
    "we": "we we're we've we'll we'd our",
}
_LIST_OF = {word.replace("_", " "): name for name, words in _LISTS.items() for word in words.split()}
_PHRASES = re.compile("|".join(rf"{phrase}\b" for phrase in _LIST_OF if " " in phrase))
_WORD = re.compile(r"[^\W\d](?:[\w']|\.(?=\w))*")
# Answers this short vary in length too much for a ratio to mean anything.
_SHORT = 8


class _Voice(NamedTuple):
    marks: dict[str, list[str]]
    words: int
    is_english: bool


def _voice(text: str) -> _Voice:
    lowered = text.lower().replace("’", "'")
    marks: dict[str, list[str]] = {name: [] for name in _LISTS}
    for word in [*filter(_LIST_OF.__contains__, _WORD.findall(lowered)), *_PHRASES.findall(lowered)]:
        marks[_LIST_OF[word]].append(word)
    marks["casual"] += (["!!"] if "!!" in text else []) + (
        ["all capitals"] if text.isupper() and text.count(" ") > 2 else []
    )
    is_english = text.isascii()
    if not is_english:
        from driftgate.evaluators.facts.language import language_of

        is_english = language_of(text).code == "en" and bool(re.search("[a-z]", lowered))
    return _Voice(marks, word_count(text), is_english)


def _surplus(name: str, wanted: _Voice, got: _Voice) -> tuple[float, str]:
    """Each mark beyond the expected answer's number costs half the score."""
    surplus = max(len(got.marks[name]) - len(wanted.marks[name]), 0)
    added = Counter(got.marks[name]) - Counter(wanted.marks[name]) if surplus else ()
    return max(1 - surplus / 2, 0), f"says {preview(', '.join(added))}" if surplus else ""


def _formality(wanted: _Voice, got: _Voice) -> tuple[float, str]:
    if len(wanted.marks["casual"]) > 1 and not got.marks["casual"]:
        return 0.5, "is more formal than expected"
    return _surplus("casual", wanted, got)


def _sentiment(wanted: _Voice, got: _Voice) -> tuple[float, str]:
    score, note = _surplus("harsh", wanted, got)
    return (
        (0.5, "lacks the expected warmth")
        if score == 1 and wanted.marks["warm"] and not got.marks["warm"]
        else (score, note)
    )


def _assertiveness(wanted: _Voice, got: _Voice) -> tuple[float, str]:
    return _surplus("hedging", wanted, got)


def _persona_consistency(wanted: _Voice, got: _Voice) -> tuple[float, str]:
    if got.marks["machine"] and not wanted.marks["machine"]:
        return 0.0, f"says {preview(got.marks['machine'][0])}"
    expected, found = ({name for name in ("i", "we") if voice.marks[name]} for voice in (wanted, got))
    if expected and found and expected.isdisjoint(found):
        return 0.5, f"speaks as {preview(found.pop())}, expected {preview(expected.pop())}"
    return 1.0, ""


def _verbosity(wanted: _Voice, got: _Voice) -> tuple[float, str]:
    shorter, longer = sorted(max(voice.words, _SHORT) for voice in (wanted, got))
    return min(2 * shorter / longer, 1), f"{got.words} words, expected about {wanted.words}"


_DIMENSIONS = {
    "formality": _formality,
    "sentiment": _sentiment,
    "assertiveness": _assertiveness,
    "persona_consistency": _persona_consistency,
    "verbosity": _verbosity,
}


class Weights(Settings, frozen=True, kw_only=True):
    formality: NonNegative = 1.0
    sentiment: NonNegative = 1.0
    assertiveness: NonNegative = 1.0
    persona_consistency: NonNegative = 1.0
    verbosity: NonNegative = 1.0


class Tone(Evaluator, frozen=True, kw_only=True):
    sub_dimensions: SubDimensions = SubDimensions()
    sub_dimension_weights: Weights = Weights()
    threshold: Probability = 0.7

    def grade(self, subject: Subject) -> Grade:
        expected = "" if subject.case.expected is None else as_text(subject.case.expected)
        text = as_text(subject.output)
        weights = {name: getattr(self.sub_dimension_weights, name) for name in _DIMENSIONS}
        enabled = [name for name in _DIMENSIONS if getattr(self.sub_dimensions, name) and weights[name]]
        if not enabled:
            return Grade(True, "no dimension is switched on", skipped=True)
        if expected and expected.strip() == text.strip():
            return Grade(True, "is the expected answer")
        if not text.strip():
            return Grade(False, "the answer is empty")
        wanted, got = _voice(expected), _voice(text)
        if abuse := [word for word in got.marks["abusive"] if word not in wanted.marks["abusive"]]:
            return Grade(False, f"is abusive: says {preview(abuse[0])}")
        is_prose = container_of(text) is None
        applying = [name for name in enabled if is_prose and (expected if name == "verbosity" else got.is_english)]
        skipped = ", ".join([name for name in enabled if name not in applying])
        note = f"; skipped, as they do not apply: {skipped}" if skipped else ""
        if not applying:
            return Grade(True, f"no dimension applies{note}", skipped=True)
        results = {name: _DIMENSIONS[name](wanted, got) for name in applying}
        score = sum(weights[name] * results[name][0] for name in applying) / sum(weights[name] for name in applying)
        faults = "; ".join([f"{name}: {why}" for name, (part, why) in results.items() if part < 1])
        # A dimension that is wholly off is not made up for by the others.
        passed = score >= self.threshold - 1e-9 and all(part > 0 for part, _ in results.values())
        return Grade(passed, (faults or f"passed {', '.join(applying)}") + note, score)
