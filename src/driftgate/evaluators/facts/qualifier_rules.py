"""The rules about small words that keep a fact's terms and change what it says."""

from itertools import pairwise

from driftgate.evaluators.facts.alignment import Alignment
from driftgate.evaluators.facts.finding import Faults, undecided
from driftgate.evaluators.facts.reading import Clause, Term, quote
from driftgate.files.json_text import preview

_RATES = ("per", "/")


def _qualifiers(clause: Clause, pair: Alignment) -> dict[str, Term]:
    """By each term's key, the word just before it, if that makes it another thing or another time."""
    return {
        term.key: before
        for before, term in pairwise(clause.terms)
        if not term.link and before.text.lower() in pair.language.qualifiers[bool(term.value)]
    }


def qualified(pair: Alignment) -> Faults:
    """West Virginia is not Virginia, "before 1 March" is not "on 1 March", and "rose to" is not "rose by"."""
    for clause, near in pair.pairs:
        for other in near[:1]:
            wanted, got = _qualifiers(clause, pair), _qualifiers(other, pair)
            for key in (key for key in clause.keys if key in other.keys):
                term, found = clause.keys[key], other.keys[key]
                if key in got and got[key].key not in pair.wanted.keys.keys() | pair.given.keys.keys():
                    yield undecided(f"says {quote([got[key], found])}, expected {quote([term])}")
                elif key in wanted and wanted[key].key not in pair.got.keys.keys() | pair.given.keys.keys():
                    yield undecided(f"says {quote([found])}, expected {quote([wanted[key], term])}")
                elif term.value and term.value.kind == "number" and {term.link, found.link} == {"by", "to"}:
                    yield undecided(f'says "{found.link}", expected "{term.link}", before {quote([term])}')


def attached(pair: Alignment) -> Faults:
    """The answer is the thing itself: not its brother, not a rate of it, and not a choice where both are needed."""
    rates = sum(term.link in _RATES for term in pair.wanted.terms)
    for left, right in pairwise(pair.got.terms):
        if left.key not in pair.answer:
            continue
        is_owner = right.link == "s" and left.key in pair.names and left.key == pair.wanted.terms[-1].key
        is_rate = (right.link == "/" and left.value) or (right.link in _RATES and left.link in _RATES and rates)
        if (is_owner or is_rate) and pair.is_new(right):
            yield undecided(f"adds {quote([right])} to {quote([left])}")
    if not any(term.link == "either" for term in pair.wanted.terms) and pair.language.code == "en":
        for clause in pair.got.clauses:
            if " or " in clause.sentence and not clause.negated and len(pair.answer.intersection(clause.keys)) > 1:
                joined = [o for o in pair.wanted.clauses if o.opener == "and" and o.terms[0].key in clause.keys]
                if joined and " and " not in clause.sentence:
                    yield undecided(f'says "or", expected "and", before {quote(joined[0].terms[:1])}')


def excepted(pair: Alignment) -> Faults:
    """No exception is added to a claim."""
    allowed = {clause.opener for clause in pair.wanted.clauses}
    for before, clause in pairwise(pair.got.clauses):
        is_surcharge = clause.opener == "plus" and before.terms[-1].value and clause.terms[0].key in pair.wanted.keys
        is_exception = clause.opener in ("unless", "except", "excluding") and allowed.isdisjoint(("if", "provided"))
        if (is_exception or is_surcharge) and clause.opener not in allowed and pair.answer.intersection(before.keys):
            yield undecided(f'adds "{clause.opener}": {preview(clause.sentence, 90)}')
