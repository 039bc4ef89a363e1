"""Lines up what is claimed with what an answer says, so that each rule can look at one pair of clauses."""

import heapq
from collections import Counter
from functools import cached_property
from itertools import product

from msgspec.structs import replace

from driftgate.evaluators.facts.language import Language, unaccented
from driftgate.evaluators.facts.reading import Clause, Term
from driftgate.evaluators.facts.values import comparable, same

# A term that is everywhere tells no clause apart, and following it everywhere would take quadratic time.
_MOST_PLACES = 24
_MOST_CANDIDATES = 8
_SHORTEST_STEM = 4
_ENDINGS = (1, 2)


class Index:
    """Clauses, found by their terms."""

    def __init__(self, clauses: list[Clause]) -> None:
        self.clauses = clauses
        self.terms = [term for clause in clauses for term in clause.terms]
        self.keys = {term.key: term for term in self.terms}

    @cached_property
    def places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for position, clause in enumerate(self.clauses):
            for key in clause.keys:
                places.setdefault(key, []).append(position)
        return places

    @cached_property
    def values(self) -> list[Term]:
        return [term for term in self.keys.values() if term.value]

    def holding(self, key: str) -> list[Clause]:
        return [self.clauses[position] for position in self.places.get(key, [])[:_MOST_PLACES]]

    def near(self, keys: list[str]) -> list[Clause]:
        """The clauses that share most with these terms."""
        if len(self.clauses) <= _MOST_CANDIDATES:
            return self.clauses
        votes: Counter[int] = Counter()
        for places in (self.places[key] for key in keys if key in self.places):
            votes.update(dict.fromkeys(places[:_MOST_PLACES], 1 + _MOST_PLACES // len(places)))
        return [self.clauses[at] for at in sorted(heapq.nlargest(_MOST_CANDIDATES, votes, key=votes.__getitem__))]


def _declined(wanted: Index, got: Index) -> dict[str, str]:
    """The keys of words that differ only in a short ending, as in Kraków and Krakowie."""

    def written(term: Term) -> str:
        return unaccented(term.text.lower())

    def shortened(term: Term) -> set[str]:
        return {stem for cut in _ENDINGS if len(stem := written(term)[:-cut]) >= _SHORTEST_STEM}

    lost = [term for key, term in wanted.keys.items() if key not in got.keys and not term.value][:_MOST_PLACES]
    added = [term for key, term in got.keys.items() if key not in wanted.keys and term.text.isalpha()]
    return {
        other.key: term.key
        for term, other in product(lost, added)
        if {term.key, written(term)} & shortened(other) or {other.key, written(other)} & shortened(term)
    }


class Alignment:
    """`wanted` is what has to be said, `got` what was said, and `given` what the question said already.

    A `narrow` question asks for one value or name, so the words around that may be left out.
    """

    def __init__(
        self, wanted: Index, got: Index, given: Index, language: Language, *, narrow: bool, tolerance: float
    ) -> None:
        self.wanted, self.given, self.language = wanted, given, language
        self.got = self._with_shared_keys(got, tolerance)
        self.names = {term.key for term in (*wanted.terms, *got.terms, *given.terms) if term.kind == "name"}
        content = {term.key for term in wanted.terms if term.kind != "light"} or set(wanted.keys)
        # What the answer adds to the question. Where that is nothing, the answer is the question's own words.
        self.news = content - given.keys.keys()
        self.answer = self.news or content
        # Whether the answer opens with a yes or a no.
        self.has_stance = False
        self.narrow = narrow and any(self.is_exact(wanted.keys[key]) for key in self.news)

    def _with_shared_keys(self, got: Index, tolerance: float) -> Index:
        """The answer, with each term that is another spelling of a wanted one under the wanted one's key."""
        renamed: dict[str, str] = {}
        for clause in self.wanted.clauses:
            for term in clause.terms:
                if term.value and term.key not in got.keys:
                    nearby = [other for near in got.near(list(clause.keys)) for other in near.terms if other.value]
                    for other in (*nearby[:_MOST_PLACES], *got.values[:_MOST_PLACES]):
                        if (
                            other.value
                            and other.key not in self.wanted.keys
                            and same(term.value, other.value, tolerance)
                        ):
                            renamed.setdefault(other.key, term.key)
        if self.language.declines:
            renamed |= _declined(self.wanted, got)
        if not renamed:
            return got
        clauses = []
        for clause in got.clauses:
            terms = [replace(term, key=renamed.get(term.key, term.key)) for term in clause.terms]
            clauses.append(replace(clause, terms=terms, keys={term.key: term for term in terms}))
        return Index(clauses)

    def is_exact(self, term: Term) -> bool:
        """Whether no other word could say the same."""
        return term.kind == "value" or term.key in self.names

    def alike(self, term: Term, other: Term) -> bool:
        """Whether they are two names, or two values of one kind."""
        if term.value and other.value:
            return comparable(term.value, other.value)
        return not (term.value or other.value) and self.is_exact(term) and self.is_exact(other)

    def is_new(self, term: Term) -> bool:
        return term.kind != "light" and term.key not in self.wanted.keys and term.key not in self.given.keys

    def overlap(self, clause: Clause, other: Clause) -> int:
        return sum(1 + (key in self.answer) for key in clause.keys.keys() & other.keys.keys())

    @cached_property
    def pairs(self) -> list[tuple[Clause, list[Clause]]]:
        """Each wanted clause, and the clauses of the answer that share something with it, the closest first."""
        pairs = []
        for clause in self.wanted.clauses:
            near = [(self.overlap(clause, other), other) for other in self.got.near(list(clause.keys))]
            pairs.append((clause, [other for shared, other in sorted(near, key=lambda pair: -pair[0]) if shared]))
        return pairs
