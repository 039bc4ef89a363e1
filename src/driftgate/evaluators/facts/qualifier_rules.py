"""The rules about small words that keep a fact's terms and change what it says."""

from itertools import pairwise

from driftgate.evaluators.facts.alignment import Alignment, Index
from driftgate.evaluators.facts.finding import Faults, undecided
from driftgate.evaluators.facts.reading import Clause, Term, quote
from driftgate.files.json_text import preview

_RATES = ("per", "/")
_BEFORE_NUMBERS = ({"by", "to"}, {"by", "from"}, {"every", "in"}, {"every", "for"})


def _is_day(term: Term) -> bool:
    return term.key.startswith("weekday")


def _words(*clauses: Clause) -> set[str]:
    return {word for clause in clauses for word in (*clause.small, *(term.text.lower() for term in clause.terms))}


def contrasted(pair: Alignment) -> Faults:
    """What was done is not what will be, "must" is not "may", and "almost done" is not "done"."""
    known = _words(*pair.wanted.clauses, *pair.given.clauses)
    for clause, near in pair.pairs:
        for other in near[:1]:
            wanted, got = _words(clause), _words(other)
            rounding = {term.link for term in other.terms if term.value}
            for word in sorted(got & pair.language.limiters - known - rounding):
                yield undecided(f'adds "{word}": {preview(other.sentence, 90)}')
            for sides in pair.language.contrasts if clause.negated == other.negated else ():
                expected, said = ([side for side in sides if side & words] for words in (wanted, got))
                if len(expected) == len(said) == 1 and expected != said:
                    yield undecided(f"says {preview(other.sentence, 90)}, expected {preview(clause.sentence, 90)}")
            is_alike = list(clause.keys) == list(other.keys) and wanted ^ got <= {"we", "us", "you"}
            if is_alike and {*clause.small[:1], *other.small[:1]} == {"we", "you"}:
                yield undecided('"we" and "you" have changed places')


def inserted(pair: Alignment) -> Faults:
    """A claim that is repeated word for word gains no adverb, and is not something that is still "to be"."""
    for clause, near in pair.pairs:
        for other in near[:1]:
            if [key for key in other.keys if key in clause.keys] == list(clause.keys):
                for term, after in pairwise(other.terms):
                    is_softener = term.text.endswith("ly") or after.link == "be"
                    if is_softener and after.key in clause.keys and pair.is_new(term) and term is not other.terms[0]:
                        yield undecided(f"adds {quote([term])}")


def joined(pair: Alignment) -> Faults:
    """Both is not either, and two days are not the days from one to the other."""
    wanted, got = (
        {(left.key, right.key): right for left, right in pairwise(side.terms)} for side in (pair.wanted, pair.got)
    )
    for (left, right), term in wanted.items():
        if (found := got.get((left, right))) and not pair.answer.isdisjoint((left, right)):
            joints = {_joint(term, pair.wanted), _joint(found, pair.got)}
            is_denied = any(clause.negated for clause in pair.wanted.holding(right))
            is_range = joints == {"and", "to"} and _is_day(term)
            if is_range or (joints == {"and", "or"} and not is_denied):
                yield undecided(
                    f'says "{_joint(found, pair.got)}" before {quote([found])}, expected "{_joint(term, pair.wanted)}"'
                )


def _joint(term: Term, side: Index) -> str:
    clause = side.holding(term.key)[0]
    if clause.terms[0] is term and clause.opener == "and":
        return "and"
    return "or" if term.link == "either" else "to" if term.link == "-" else term.link


def _qualifiers(clause: Clause, pair: Alignment) -> dict[str, Term]:
    """By each term's key, the word just before it, if that makes it another thing or another time."""
    return {
        term.key: before
        for before, term in pairwise(clause.terms)
        if not term.link and before.text.lower() in pair.language.qualifiers[bool(term.value) or _is_day(term)]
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
                elif term.value and term.value.kind == "number" and {term.link, found.link} in _BEFORE_NUMBERS:
                    yield undecided(f'says "{found.link}", expected "{term.link}", before {quote([term])}')


def attached(pair: Alignment) -> Faults:
    """The answer is the thing itself: not its brother, not a rate of it, and not "$5 more"."""
    rates = sum(term.link in _RATES for term in pair.wanted.terms)
    for left, right in pairwise(pair.got.terms):
        if left.key not in pair.answer:
            continue
        is_owner = right.link == "s" and left.key in pair.names and left.key == pair.wanted.terms[-1].key
        is_rate = (right.link == "/" and left.value) or (right.link in _RATES and left.link in _RATES and rates)
        is_difference = left.value and not right.link and right.text in pair.language.open_ends
        if (is_owner or is_rate or is_difference) and pair.is_new(right):
            yield undecided(f"adds {quote([right])} to {quote([left])}")


def excepted(pair: Alignment) -> Faults:
    """No exception is added to a claim."""
    allowed = {clause.opener for clause in pair.wanted.clauses}
    for before, clause in pairwise(pair.got.clauses):
        is_surcharge = clause.opener == "plus" and before.terms[-1].value and clause.terms[0].key in pair.wanted.keys
        is_narrowed = clause.opener == "but" and clause.terms[0].text == "only" and pair.is_new(clause.terms[0])
        is_exception = is_narrowed or clause.opener in ("unless", "except")
        is_added = is_surcharge or (is_exception and allowed.isdisjoint(("if", "provided")))
        if is_added and clause.opener not in allowed and pair.answer.intersection(before.keys | clause.keys):
            yield undecided(f'adds "{clause.opener}": {preview(clause.sentence, 90)}')
