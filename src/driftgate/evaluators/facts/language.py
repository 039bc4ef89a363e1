"""Which language a text is in, and what its words are."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable
from functools import cache, cached_property, lru_cache
from importlib.resources import files
from typing import Any, NamedTuple

import regex
import Stemmer  # type: ignore[import-not-found]

LISTS: dict[str, Any] = tomllib.loads(files(__package__).joinpath("languages.toml").read_text("utf-8"))
CURRENCIES: dict[str, str] = LISTS.pop("currencies")
UNSPACED = ("zh", "ja", "th")
BOUNDS = ("above", "below", "from", "upto")
# A word on two lists has the role of the later one.
_ROLES = ("light", "function", "hedge", "one", "breaks", "either", "no", "without")
_SCRIPTS = {
    "ja": r"[\p{Hiragana}\p{Katakana}]",
    "zh": r"\p{Han}",
    "ko": r"\p{Hangul}",
    "th": r"\p{Thai}",
    "ar": r"\p{Arabic}",
    "he": r"\p{Hebrew}",
    "hi": r"\p{Devanagari}",
    "el": r"\p{Greek}{3}",
    "uk": r"[іїєґ]",
    "ru": r"\p{Cyrillic}",
}
# Where negation is part of the verb.
_NEGATING = {"ko": "않|없|아닙|아니|불가|못[하합]", "tr": r"\w\w(m[ıiuü]yor|m[ae]z|m[ae]m[ae][kl]|m[ae]d[ıi]$)"}
_ENDINGS = {
    "ko": "(?<=.)(입니다|이에요|예요|이다|합니다|됩니다|습니다|에서|으로|까지|부터|[은는이가을를에의와과로도])$"
}
# Where a name takes a case ending that the stemmer may not know.
_DECLINING = ("ru", "uk", "pl", "cs", "fi", "hu", "tr", "el")
_SAMPLE = 300


class Word(NamedTuple):
    """`key` is shared by a word's forms and synonyms. A `flipped` word is the complement of its key."""

    key: str
    role: str
    flipped: bool = False


def _groups(text: str) -> list[str]:
    return [group for group in re.split(r"[;\n]", text) if group.strip()]


def unaccented(word: str) -> str:
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word)))


class Language:
    def __init__(self, code: str) -> None:
        self.code = code
        self.spaced = code not in UNSPACED
        self.declines = code in _DECLINING
        self._stemmer = Stemmer.Stemmer(code) if code not in (*UNSPACED, "ko", "he", "uk", "vi") else None
        self._roles = {word: role for role in _ROLES[1:] for word in self.listed(role)}
        self._denials = {*self.listed("no"), *self.listed("without")}
        self._negating = re.compile(_NEGATING.get(code, "n't$"))
        self._light = {self._stem(word) for word in self.listed("light")}
        self._senses: dict[str, tuple[str, bool]] = {}
        for group in _groups(LISTS[code].get("same", "")):
            stems = [self._stem(word) for word in group.split()]
            self._senses = dict.fromkeys(stems, (stems[0], False)) | self._senses
        for group in _groups(LISTS[code].get("complements", "")):
            for flipped, side in enumerate(group.split("/")):
                self._senses |= {self._stem(word): (group.split()[0], bool(flipped)) for word in side.split()}
        self.word = lru_cache(maxsize=100_000)(self._word)
        self.bounds = {phrase: bound for bound in BOUNDS for phrase in self.listed(bound)}
        self.bounds |= {"<": "below", ">": "above", "≤": "upto", "≥": "from"}
        self.bound = re.compile(rf"(?<![a-z])({'|'.join(self.bounds)}) ?$")
        self.open_ends = dict.fromkeys(self.listed("and_above"), "from") | dict.fromkeys(
            self.listed("and_below"), "upto"
        )
        self.narrow = self.pattern(self.listed("narrow"), whole=self.spaced and code != "ko")
        # Those of words, and those of values.
        self.qualifiers = (frozenset(self.listed("qualifiers")), frozenset(self.listed("limits")))
        self.limiters = frozenset(self.listed("limiters"))
        self.contrasts = [
            [frozenset(side.split()) for side in group.split("/")]
            for group in _groups(LISTS[code].get("contrasts", ""))
        ]
        self.cited = re.compile(LISTS[code].get("cited", "(?!)"), re.IGNORECASE)
        self.courtesy = self.pattern(self.listed("courtesy"))
        self.refusal = re.compile(LISTS[code].get("refusal", "(?!)"))
        self.retraction = re.compile(LISTS[code].get("retraction", "(?!)"))
        self.stances = dict.fromkeys(self.listed("yes"), True) | dict.fromkeys(self.listed("nay"), False)

    def listed(self, name: str) -> list[str]:
        return [word.replace("_", " ") for word in LISTS[self.code].get(name, "").split()]

    @staticmethod
    def pattern(phrases: Iterable[str], *, whole: bool = True) -> re.Pattern[str]:
        choice = "|".join(map(re.escape, sorted(phrases, key=len, reverse=True))) or "(?!)"
        return re.compile(rf"(?<!\w)(?:{choice})(?!\w)" if whole else choice, re.IGNORECASE)

    def _stem(self, word: str) -> str:
        if self._stemmer:
            word = self._stemmer.stemWord(word)
        elif self.code in _ENDINGS:
            word = re.sub(_ENDINGS[self.code], "", word)
        return unaccented(word)

    def _word(self, written: str) -> Word:
        word = written.lower()
        if role := self._roles.get(word):
            return Word(word, role)
        if self._negating.search(word):
            return Word(word, "no")
        if self.code == "ja" and regex.fullmatch(r"\p{Hiragana}+", word):
            return Word(word, "function")
        stem = self._stem(word)
        key, flipped = self._senses.get(stem, (stem, False))
        return Word(key, "light" if stem in self._light else "word", flipped)

    def has_denial(self, words: set[str]) -> bool:
        return not self._denials.isdisjoint(words) or any(map(self._negating.search, words))

    @cached_property
    def opposites(self) -> dict[str, set[str]]:
        table: dict[str, set[str]] = {}
        for group in _groups(LISTS[self.code].get("opposites", "")):
            left, right = ({self.word(word).key for word in side.split()} for side in group.split("/"))
            for key in left | right:
                table.setdefault(key, set()).update(right if key in left else left)
        return table


language = cache(Language)


@cache
def _users() -> dict[str, list[str]]:
    """The languages that use each common word."""
    users: dict[str, list[str]] = {}
    for code in (code for code in LISTS if code not in _SCRIPTS):
        lists = (LISTS[code].get(role, "") for role in ("function", "breaks", "no", "one", "yes", "nay", "narrow"))
        for word in set(" ".join(lists).split()):
            users.setdefault(word, []).append(code)
    return users


def language_of(*texts: str) -> Language:
    """By script, else by the commonest words. English where nothing tells."""
    sample = " ".join([text[:_SAMPLE] for text in texts]).lower()
    if not sample.isascii():
        foreign = len(regex.findall(r"[^\P{L}\p{Latin}]", sample))
        if foreign * 5 > len(regex.findall(r"\p{Latin}", sample)):
            for code, script in _SCRIPTS.items():
                if regex.search(script, sample):
                    return language(code)
    users = _users()
    words = sample.replace("'", " ").replace(",", " ").replace("¿", " ").split()
    votes = [code for word in set(filter(users.__contains__, words)) for code in users[word]]
    return language(max(["en", *sorted(set(votes))], key=votes.count))
