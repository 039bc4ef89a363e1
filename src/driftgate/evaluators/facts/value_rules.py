"""The rules about numbers, dates and times."""

from itertools import pairwise

from driftgate.evaluators.facts.alignment import Alignment, Index
from driftgate.evaluators.facts.finding import Faults, differs, undecided
from driftgate.evaluators.facts.reading import Clause, Term, quote
from driftgate.evaluators.facts.units import family, named
from driftgate.files.json_text import preview

_DIRECTION = {"above": 1, "from": 1, "below": -1, "upto": -1}
_RATE_LINKS = ("per", "/", "one", "each", "every", "pro", "par", "por")


def _after(term: Term, clause: Clause) -> Term | None:
    return next((right for left, right in pairwise(clause.terms[:200]) if left is term), None)


def _is_other_version(before: Term | None, term: Term, found: Term) -> bool:
    """Python 3.10 is not Python 3.1."""
    is_version = before and not term.link and (before.text[0].isupper() or before.key == "version")
    return bool(is_version and term.text != found.text and term.text.rstrip("0") == found.text.rstrip("0"))


def values(pair: Alignment) -> Faults:
    """Every number, date and time is there, with its unit and on the same side of its bound."""
    for clause, near in pair.pairs:
        for before, term in pairwise([None, *clause.terms]):
            if not (term and term.value):
                continue
            if found := next((other.keys[term.key] for other in near if term.key in other.keys), None):
                bounds = {term.bound, found.bound}
                reason = f"says {preview(found.text)}, expected {preview(term.text)}"
                if {_DIRECTION.get(bound or "") for bound in bounds} == {1, -1}:
                    yield undecided(reason) if clause.negated != near[0].negated else differs(reason)
                elif (None in bounds and bounds & {"above", "below"}) or _is_other_version(before, term, found):
                    yield undecided(reason)
            elif term.key not in pair.got.keys:
                others = [other for other in pair.got.values[:50] if pair.is_new(other)]
                rival = next((other for other in others if pair.alike(term, other)), None)
                if not rival and {"date", "either date"} <= {o.value.kind for o in (term, *others) if o.value}:
                    yield undecided(f"cannot tell day from month beside {preview(term.text)}")
                elif rival or (others and term.key in pair.answer):
                    yield differs(f"says {preview((rival or others[0]).text)}, expected {preview(term.text)}")
                elif term.key in pair.answer:
                    yield (undecided if term.value.amount in (0, 1) else differs)(f"lacks {preview(term.text)}")


def counted(pair: Alignment) -> Faults:
    """A number counts the same thing, at the same rate; "a month" is not "2 months"."""
    for clause, near in pair.pairs:
        for term, noun in pairwise(clause.terms):
            if not term.value or noun.key in pair.got.keys or (noun.kind != "word" and noun.link != "per"):
                continue
            if noun.link in _RATE_LINKS and noun.key not in pair.given.keys:
                yield undecided(f"lacks {quote([noun])} after {quote([term])}")
            for other in (other for other in near if term.key in other.keys):
                found = other.keys[term.key]
                after = _after(found, other)
                has_unit = found.value and found.value.units and not term.value.units and not noun.link
                if has_unit or (after and after.link == noun.link and pair.is_new(after)):
                    said = [found] if has_unit or not after else [found, after]
                    yield undecided(f"says {quote(said)}, expected {quote([term, noun])}")
        for other in near[:1]:
            for term, noun in pairwise(other.terms):
                if not term.value or noun.link or noun.kind == "value":
                    continue
                wanted = clause.keys.get(term.key)
                if wanted and wanted.value and wanted.value.units and not term.value.units and pair.is_new(noun):
                    yield undecided(f"says {quote([term, noun])}, expected {quote([wanted])}")
                elif pair.is_new(term) and noun.key in clause.keys and clause.keys[noun.key].link == "one":
                    yield undecided(f"says {quote([term, noun])}, expected one")


def periods(pair: Alignment) -> Faults:
    """A month does not give way to a year, even with no number before it."""

    def spans(side: Index, other: Index) -> list[Term]:
        words = (term for key, term in side.keys.items() if key not in other.keys and not term.value)
        return [term for term in words if "duration" in map(family, named(term.text, pair.language))]

    if pair.wanted.values and (lost := spans(pair.wanted, pair.got)) and (added := spans(pair.got, pair.wanted)):
        yield undecided(f"says {quote(added)}, expected {quote(lost)}")
