"""Whether an answer says what is expected, and whether documents support it."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from driftgate.evaluators.facts.alignment import Alignment, Index
from driftgate.evaluators.facts.finding import Finding, agrees, differs, undecided
from driftgate.evaluators.facts.language import Language, language_of
from driftgate.evaluators.facts.reading import Clause, clauses, sentences, stance
from driftgate.evaluators.facts.rules import first_fault
from driftgate.evaluators.facts.structured import compare_json
from driftgate.evaluators.json_answers import container_of
from driftgate.evaluators.structure import Matching
from driftgate.files.json_text import as_text, preview

# Before a digit, a mark may be a sign or a decimal point.
_PUNCTUATION = re.compile(r"""(?:[\s,;:()!"'’.]|(?<! )[*/-]|[*/-](?! ))(?!\d)""")
_FLAG = re.compile(r"(?<= )--?[A-Za-z][\w-]*")
_CONTENT_KEYS = ("content", "text", "page_content", "pageContent")
_MOST_PASSAGES = 4
# A question is context for the rules, and its end is what it asks.
_QUESTION_END = 1000


def _text(value: Any) -> str:
    return "" if value is None else as_text(value)


def _read(parts: Sequence[str], language: Language) -> list[Clause]:
    return [clause for part in parts for clause in clauses(stance(part, language)[1], language)]


def _stance(parts: Sequence[str], language: Language) -> bool | None:
    opening = (stance(language.courtesy.sub("", part), language)[0] for part in parts[:2])
    return next((answer for answer in opening if answer is not None), None)


def _asserts(sentence: str, language: Language) -> bool:
    return not sentence.endswith("?") and not language.refusal.search(sentence.lower())


def compare(
    question: Any, expected: Any, actual: Any, *, strict: bool = False, tolerance: float = 0.0, any_order: bool = False
) -> Finding:
    """Whether `actual` states the facts of `expected`. With `strict`, it may state no others."""
    if (structure := container_of(expected)) is not None:
        return compare_json(structure, actual, Matching(False, any_order, tolerance))
    question, expected, actual = _text(question)[-_QUESTION_END:], _text(expected), _text(actual)
    if expected.strip() == actual.strip():
        return agrees("is the expected answer")
    if not actual.strip():
        return differs("the answer is empty")
    language = language_of(question, expected)
    wanted, got = sentences(expected, language), sentences(actual, language)
    finding = _compare_text(question, wanted, got, language, tolerance)
    if finding.outcome == "agrees" and "\n2. " in expected and _is_reordered(wanted, got):
        finding = undecided("the steps are in another order")
    elif finding.outcome == "agrees" and (
        lost := [f for f in _FLAG.findall(expected) if f not in _FLAG.findall(actual)]
    ):
        return undecided(f"lacks {preview(lost[0])}")._replace(doubts=((actual, expected),))
    if (
        finding.outcome == "open"
        and _PUNCTUATION.sub("", expected).casefold() == _PUNCTUATION.sub("", actual).casefold()
    ):
        return agrees("is the expected answer, apart from punctuation and letter case")
    if finding.outcome == "open":
        finding = finding._replace(doubts=((f"{question} {actual}".strip(), f"{question} {expected}".strip()),))
    if not strict or finding.outcome == "differs":
        return finding
    extra = _support(wanted, question, got, language, tolerance)
    if extra is None:
        return finding
    # A claim that the expected answer does not make is unverified, whatever the rules think of it.
    reason = finding.reason if finding.outcome == "open" else extra.reason
    return undecided(reason)._replace(doubts=finding.doubts + extra.doubts)


def _is_reordered(wanted: list[str], got: list[str]) -> bool:
    shared = set(wanted).intersection(got)
    return [part for part in wanted if part in shared] != [part for part in got if part in shared]


def _compare_text(question: str, wanted: list[str], got: list[str], language: Language, tolerance: float) -> Finding:
    expected = set(wanted)
    added = [part for part in got if part not in expected]
    taken_back = [part for part in added if language.retraction.search(part.lower())]
    if taken_back and not language.retraction.search(" ".join(wanted).lower()):
        return undecided(f"takes something back: {preview(taken_back[0], 90)}")
    asides = {part for part in added if not _asserts(part, language)}
    refusals = [part for part in added if part in asides and not part.endswith("?")]
    # Sentences that stand word for word are settled, unless what is added to them could contradict them.
    if (
        not asides
        and [part for part in got if part in expected] == wanted
        and not _is_contested(wanted, added, language)
    ):
        return agrees("states the expected facts")
    # Where the expected answer itself declines or asks, such sentences are compared like any others.
    if refusals and any(language.refusal.search(part.lower()) for part in wanted):
        asides, refusals = asides.difference(refusals), []
    if any(part.endswith("?") for part in wanted):
        asides = set(refusals)
    held = [part for part in got if part not in asides]
    is_citing = any(language.cited.search(part) for part in added)
    if is_citing and not language.cited.search(" ".join([question, *wanted])):
        held = [language.cited.sub("", part) for part in held]
    fault = _fault(question, wanted, held, language, tolerance)
    if fault and refusals:
        return differs(f"declines to answer: {preview(refusals[0], 90)}")
    return fault or agrees("states the expected facts")


def _is_contested(wanted: list[str], added: list[str], language: Language) -> bool:
    """Whether what is added says yes or no, denies something, or is about the same thing as a wanted sentence."""
    if len(wanted) < 2 or not language.spaced or any(stance(part, language)[0] is not None for part in added):
        return True
    words = {word.strip(".,!") for part in added for word in part.lower().split()}
    if language.has_denial(words):
        return True
    wanted_words = [set(part.lower().rstrip(".!").split()) for part in wanted]
    return any(2 * len(words & part) >= len(part) for part in wanted_words)


def _fault(question: str, wanted: list[str], got: list[str], language: Language, tolerance: float) -> Finding | None:
    yes, said_yes = _stance(wanted, language), _stance(got, language)
    if yes is not None and said_yes is not None and yes != said_yes:
        return differs(f"answers {'yes' if said_yes else 'no'}, expected {'yes' if yes else 'no'}")
    asked, claims = _read(sentences(question, language), language), _read(wanted, language)
    if not claims and yes is not None:
        if said_yes is not None:
            return None
        # A bare yes affirms the question.
        claims = [replace(clause, negated=not yes) for clause in asked[-1:]]
    if not claims:
        is_same = [part.casefold().strip(".!") for part in wanted] == [part.casefold().strip(".!") for part in got]
        return None if is_same else undecided(f"lacks {preview(' '.join(wanted))}")
    narrow = bool(language.narrow.search(question))
    said = Index(_read(got, language))
    pair = Alignment(Index(claims), said, Index(asked), language, narrow=narrow, tolerance=tolerance)
    pair.has_stance = said_yes is not None
    if yes is not None and pair.has_stance and not pair.news:
        pair.answer = set()
    fault = first_fault(pair)
    if not fault and yes is None and said_yes is False and not any(c.negated for c in (*claims, *said.clauses)):
        # To "Is it blocked?", "It is active" is a no as well.
        is_other = any(clause.keys.keys() - pair.wanted.keys.keys() for clause in asked[-1:]) and not narrow
        is_denial = pair.news and (is_other or any(term.flipped for term in pair.wanted.terms))
        return None if is_denial else undecided("answers no, which the expected answer does not")
    return fault


def _content(document: Any) -> Any:
    """A page number or a score beside a document's text is no evidence."""
    named = (document[key] for key in _CONTENT_KEYS if document.get(key)) if isinstance(document, dict) else iter(())
    return next(named, document)


def _stated(document: str, answer: str, language: Language) -> list[str]:
    """Its sentences, without the questions that it answers with no and the beliefs that it only reports."""
    parts = pairwise([*sentences(document, language), ""])
    kept = [part for part, after in parts if not (part.endswith("?") and stance(after, language)[0] is False)]
    return kept if language.cited.search(answer) else [language.cited.sub("", part) for part in kept]


def supported_by(documents: Sequence[Any], question: Any, actual: Any) -> Finding:
    """Whether every claim in `actual` is made by the documents."""
    question, actual = _text(question)[-_QUESTION_END:], _text(actual)
    texts = [_text(_content(document)) for document in documents]
    if not actual.strip():
        return differs("the answer is empty")
    language = language_of(actual, *texts[:2])
    known, got = [part for text in texts for part in _stated(text, actual, language)], sentences(actual, language)
    if not known:
        return differs("there are no documents to support the answer")
    if not _read([part for part in got if _asserts(part, language)], language):
        doubt = (" ".join(known), f"{question} {actual}".strip())
        return undecided("makes no claim that the documents could support")._replace(doubts=(doubt,))
    return _support(known, question, got, language, 0.0) or agrees("the documents support every claim")


def _claims_something(sentence: str, language: Language) -> bool:
    """A question or a disclaimer can slip a figure in too."""
    terms = [term for clause in _read([sentence], language) for term in clause.terms]
    return bool(terms) if _asserts(sentence, language) else any(term.value for term in terms)


def _support(known: list[str], question: str, got: list[str], language: Language, tolerance: float) -> Finding | None:
    """What is wrong with the sentences of an answer, each read as a claim that the known sentences must make."""
    verbatim = set(known)
    claims = [part for part in got if part not in verbatim and _claims_something(part, language)]
    if not claims:
        return None
    source, asked = Index(_read(known, language)), Index(_read(sentences(question, language), language))
    faults, doubts = [], []
    for claim in claims:
        wanted = Index(_read([claim], language))
        near = source.near([*wanted.keys, *list(asked.keys)[:30]])
        closest = sorted(near, key=lambda clause: -len(wanted.keys.keys() & clause.keys.keys()))
        passages = list(dict.fromkeys(clause.sentence for clause in closest))[:_MOST_PASSAGES]
        said = Index([clause for passage in passages for clause in clauses(passage, language)])
        pair = Alignment(wanted, said, asked, language, narrow=False, tolerance=tolerance)
        fault = first_fault(pair)
        if not fault and (unknown := [t.text for t in wanted.terms if t.key in pair.answer - pair.got.keys.keys()]):
            fault = undecided(f"lacks {preview(' '.join(unknown))}")
        if fault:
            reason = fault.reason.replace(", expected ", ", not ")
            faults.append(fault._replace(reason=f"{preview(claim, 90)} is not supported; the source: {reason}"))
            doubts.append((" ".join(passages or known[:_MOST_PASSAGES]), claim))
    if not faults:
        return None
    worst = min(faults, key=lambda fault: fault.score)
    return worst._replace(doubts=tuple(doubts))
