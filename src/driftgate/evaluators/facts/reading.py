"""Turns text into clauses: the terms in each, and whether it is negated."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import repeat
from typing import Any, Literal

import msgspec
import regex
from msgspec.structs import replace

from driftgate.evaluators.facts.language import Language
from driftgate.evaluators.facts.numbers import in_digits, is_number_word
from driftgate.evaluators.facts.values import Value, calendar, values_in
from driftgate.files.json_text import preview

_SIGNS = str.maketrans("’‘−–‑⁄٫٬×", "''---/.,x", "*`\u200b\ufeff")
# The full stop of an initial or a title ends no sentence.
_STOP = re.compile(
    r"[.!?。।؟](?:(?<=[。।؟])|(?= +[^a-z\d ])(?<!\b[A-Z]\.)(?<!\.[a-z]\.)(?<!\b(?:Dr|Mr|Ms|St|Mt|vs)\.)(?<!\bMrs\.))"
)
_GERMAN_STOP = re.compile(_STOP.pattern + r"(?<!\b\d\.)(?<!\b[0-3]\d\.)")
_LIST_MARK = re.compile(r"^[ \t]*(?:[-+•#]+|\d{1,2}[.)]) +(?=\D)", re.MULTILINE)
_CONTRACTION = re.compile(r"\b(?:ca|wo|sha|(\w+?))n't\b", re.IGNORECASE)
_TIMES = re.compile(r"(?<=\d)\*(?=\d)|(?<=[\w)] )\*(?= [\w(])")
# A fraction or a power is no further digit.
_AFTER_DIGITS = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞²³¹⁰⁴-⁹⁻])")
_DIGIT = re.compile(r"\d")
# A web or mail address, a file's name or a dotted setting, which is one thing however it is punctuated.
_ADDRESS = re.compile(
    r"(?<![\w.@+-])(?:https?://)?(?:www\.)?((?:[\w.+-]+@)?[A-Za-z][\w-]+(?:\.[a-z][\w-]+)+(?:/[\w/.?=&#%-]*\w)?)/?",
    re.ASCII,
)
_OPEN_END = re.compile(r" (?:\w+ )?(or|and) (\w+)(?= *(?:[.,;)]|$| (?:is|are|to|can)\b))")
_BEING = frozenset(("is", "are", "be", "being", "will", "s", "re"))
_DETERMINERS = ("the", "your", "our", "their", "its")
_PAUSES = frozenset(",;()—،、")
_LEAD = re.compile(r"\W*([^,.!:;—،、。-]{1,20}?) *(?:[,.!:;—،、。]|- |$)")


class Term(msgspec.Struct, gc=False):
    """`link` is the function word just before it. A `flipped` term is denied by itself, as in "without sugar"."""

    key: str
    text: str
    kind: Literal["word", "light", "name", "value"]
    link: str = ""
    flipped: bool = False
    value: Value | None = None
    bound: str | None = None


class Clause(msgspec.Struct, gc=False):
    """`small` has its words that are no terms."""

    sentence: str
    opener: str = ""
    terms: list[Term] = []
    keys: dict[str, Term] = {}
    small: list[str] = []
    negated: bool = False
    hedged: bool = False


def quote(terms: list[Term]) -> str:
    return preview(" ".join(dict.fromkeys(term.text for term in terms)))


def sentences(text: str, language: Language) -> list[str]:
    if "*" in text:
        text = _TIMES.sub("x", text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _AFTER_DIGITS.sub(" ", text)).translate(_SIGNS)
    elif "*" in text or "`" in text:
        text = text.translate(_SIGNS)
    if "\n" in text:
        text = _LIST_MARK.sub("", text)
    # In German, "3. Mai" is a date.
    text = (_GERMAN_STOP if language.code == "de" else _STOP).sub(_end_line, text)
    return [part for line in text.split("\n") if (part := line.strip())]


def _end_line(stop: re.Match[str]) -> str:
    return stop[0] + "\n"


def stance(sentence: str, language: Language) -> tuple[bool | None, str]:
    """The yes or no that a sentence opens with, and the rest of it."""
    lead = _LEAD.match(sentence)
    if lead and (answer := language.stances.get(lead[1].lower())) is not None:
        return answer, sentence[lead.end() :].lstrip()
    return None, sentence


@cache
def _tokenizer(language: Language) -> Any:
    roles = ("no", "breaks", "either", "function")
    phrases = [word for role in roles for word in language.listed(role) if " " in word or not language.spaced]
    listed = "|".join(map(re.escape, sorted(phrases, key=len, reverse=True))) or "(?!)"
    letter = r"[\p{L}\p{M}\p{N}_--\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}ー]"
    ending = r"\b" * language.spaced
    return regex.compile(
        rf"(?V1)(?:{listed}){ending}|\p{{Katakana}}[\p{{Katakana}}ー]*|[\p{{Han}}\p{{Hiragana}}]|\p{{Thai}}\p{{M}}*"
        rf"|{letter}+(?:(?<=\d)\.\d{letter}*)*(?:\+\+|#)?|-free\b|[<>!=]=|[,;()—،、<>≤≥≠+/\-\p{{So}}]"
    )


def _tokens(sentence: str, language: Language) -> list[str | Term]:
    tokens: list[str | Term] = []
    for at, piece in enumerate(_ADDRESS.split(sentence) if "." in sentence[:-1] else [sentence]):
        tokens += [Term(piece.lower(), piece, "name")] if at % 2 else _words_and_values(piece, language)
    return tokens


def _words_and_values(sentence: str, language: Language) -> Iterator[str | Term]:
    text = _CONTRACTION.sub(r"\1 not", sentence) if "'t" in sentence.lower() else sentence
    text = language.courtesy.sub(" ", text)
    split = _tokenizer(language).findall
    words = split(text)
    if not language.spaced or any(map(is_number_word, words, repeat(language))):
        text = in_digits(text, language)
    elif not _DIGIT.search(text):
        yield from words
        return
    position = 0
    for start, end, value in values_in(text, language):
        before, bound = text[position:start], None
        if found := language.bound.search(before[-20:].lower()):
            bound = found[1]
        # The sides of a score or a ratio keep their places.
        before = "-" if before == ":" else before
        yield from split(before.rstrip()[: -len(bound)] if bound else before)
        key = f"{value.kind} {value.amount:.15g} {' '.join(sorted(value.units))} {value.rest and value.rest.amount}"
        written, side = f"{bound or ''} {text[start:end].strip()}".strip(), language.bounds.get(bound or "")
        if (ending := _OPEN_END.match(text, end)) and ending[2] in language.open_ends:
            written, side = written + ending[0], language.open_ends[ending[2]]
            text = text[: ending.start(1)] + " " * (ending.end() - ending.start(1)) + text[ending.end() :]
        yield Term(key, written, "value", value=value, bound=side)
        position = end
    yield from split(text[position:])


@lru_cache(maxsize=100_000)
def _term(token: str, case_tells: bool, language: Language) -> Term | str:
    """A term, or the role of a word that is none. Every sentence with the word shares it."""
    key, role, flipped = language.word(token)
    capital = token[0].isupper() and case_tells
    if role not in ("word", "light"):
        # As in "Vitamin A" and "the US".
        is_label = capital and token.isupper() and token != "I" and role in ("function", "one")
        return Term(key, token, "name") if is_label else role
    lowered = token.lower()
    if dated := calendar(language).get(lowered) or calendar(language).get(lowered.removesuffix("s")):
        if dated.startswith("weekday"):
            return Term(dated, token, "name")
        if capital or (len(token) > 3 and lowered != "mars" and language.code != "en") or len(token) > 5:
            return Term(dated, token, "value", value=Value("date", int(dated.split()[1]) * 100))
    is_name = (
        (capital and language.code != "de") or not token[0].isalpha() or (not token.isalpha() and _DIGIT.search(token))
    )
    return Term(key, token, "name" if is_name else "light" if role == "light" else "word", flipped=flipped)


def _is_past(term: Term, link: str, clause: Clause) -> bool:
    """As in "it has shipped" and "the order shipped", and not in "it is shipped"."""
    follows_subject = link in ("we", "it", "they") or (not link and clause.terms and _BEING.isdisjoint(clause.small))
    return not term.text.endswith("eed") and bool(link in ("has", "have", "ve") or follows_subject)


@lru_cache(maxsize=4096)
def clauses(sentence: str, language: Language) -> list[Clause]:
    found = [clause := Clause(sentence)]
    link, denied, shouted = "", False, sentence.isupper() or (sentence.istitle() and sentence.count(" ") > 3)
    # A capital that is the whole answer is a label, as in multiple choice.
    is_label = len(sentence.strip("().")) == 1
    for index, token in enumerate(_tokens(sentence, language)):
        if isinstance(token, Term):
            term: Term | str = token
        elif token in ("-", "/"):
            link = token
            continue
        elif token == "-free":
            for last in clause.terms[-1:]:
                last.flipped = True
            continue
        else:
            term = "breaks" if token in _PAUSES else _term(token, (index > 0 and not shouted) or is_label, language)
        if isinstance(term, Term):
            if term.text[-2:] == "ed" and _is_past(term, link, clause):
                clause.small.append("did")
            term = replace(term, link=link, flipped=term.flipped != denied)
            link, denied = "", denied and term.kind == "light"
            clause.terms.append(term)
            clause.keys[term.key] = term
            continue
        word = str(token).lower()
        if term == "breaks" and clause.terms:
            found.append(clause := Clause(sentence))
        if term == "breaks":
            clause.opener = word
        clause.negated ^= term == "no" and not (clause.negated and (word == "nor" or language.code != "en"))
        clause.small.append(word)
        clause.hedged |= term == "hedge"
        denied |= term == "without"
        keeps_link = word in _DETERMINERS or term == "no" or (term == "one" and link == "either")
        link = link if keeps_link else term if term in ("either", "one") else word
    # A denial that trails, as in "Pets allowed, no", belongs to what came before.
    if not clause.terms and found[1:]:
        found[-2].negated ^= clause.negated
        found[-2].hedged |= clause.hedged
    return [clause for clause in found if clause.terms]
