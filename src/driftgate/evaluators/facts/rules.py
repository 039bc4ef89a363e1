"""The rules. Each one looks for a reason not to pass an answer; an answer that gives none of them a reason agrees."""

from collections.abc import Iterator
from itertools import pairwise, product

from driftgate.evaluators.facts.alignment import Alignment
from driftgate.evaluators.facts.finding import Faults, Finding, differs, undecided
from driftgate.evaluators.facts.qualifier_rules import attached, contrasted, excepted, inserted, joined, qualified
from driftgate.evaluators.facts.reading import Clause, Term, quote
from driftgate.evaluators.facts.value_rules import counted, periods, values
from driftgate.files.json_text import preview

_NEGATING_PREFIXES = ("un", "in", "im", "il", "ir", "dis", "non", "не", "nie", "ne")
_ROLE_LINKS = ("from", "to", "by", "than", "into", "-")
_PREPOSITIONS = ("from", "by", "into", "in", "at", "with", "of", "for")
_FIXED_WORD_ORDER = ("en", "zh")
_LONGEST_NAME = 3
_MOST_LEFT_OUT = 2
_LEAST_COVERED = 2 / 3


def names(pair: Alignment) -> Faults:
    """Every name is there."""
    for clause, near in pair.pairs:
        missing = [t for t in clause.terms if t.key in pair.names and t.key not in pair.got.keys]
        rivals = [
            t for other in near[:1] or pair.got.clauses[:1] for t in other.terms if t.kind == "name" and pair.is_new(t)
        ]
        if owed := [term for term in missing if term.key in pair.answer]:
            # Japan and Japanese may be one name.
            if rivals and not any(rival.key[:4] == term.key[:4] for rival, term in product(rivals[:9], owed[:9])):
                yield differs(f"says {quote(rivals)}, expected {quote(owed)}")
            else:
                yield undecided(f"lacks {quote(owed)}")


def negation(pair: Alignment) -> Faults:
    """What is affirmed stays affirmed, and what is denied stays denied."""
    for clause, near in pair.pairs:
        carriers = near[:1] + [
            other
            for other in near[1:]
            if pair.overlap(clause, other) == pair.overlap(clause, near[0]) and clause.keys.keys() <= other.keys.keys()
        ]
        # A part of the claim may be denied by itself, as in "never allowed, even with consent".
        carriers += [other for other in near if other.negated and other.keys.keys() <= clause.keys.keys()]
        for key in pair.answer.intersection(clause.keys):
            carriers += [other for other in near if key in other.keys][:1]
        for other in {id(other): other for other in carriers}.values():
            shared = clause.keys.keys() & other.keys.keys()
            flips = sum(clause.keys[key].flipped != other.keys[key].flipped for key in shared)
            # In "not needed if you stay a week", the denial is in the clause before the condition.
            is_condition = other.opener == "if" and any(o.negated and o.sentence == other.sentence for o in near)
            if (clause.negated != other.negated) != bool(flips % 2) and not (is_condition and clause.negated):
                is_clear = other is near[0] and all(t.key in shared for t in clause.terms if t.kind != "light")
                reason = (
                    f"the negation differs: says {preview(other.sentence, 90)}, expected {preview(clause.sentence, 90)}"
                )
                yield differs(reason) if is_clear and len(shared) > 1 else undecided(reason)
            elif other.hedged and not clause.hedged:
                yield undecided(f"only supposes it: {preview(other.sentence, 90)}")


def opposites(pair: Alignment) -> Faults:
    """No word gives way to its opposite."""
    for clause, near in pair.pairs:
        for other, term in product(near[:1], clause.terms):
            if term.key in other.keys:
                continue
            keys = {*pair.language.opposites.get(term.key, ())}
            if len(term.key) > 3:
                keys |= {p + term.key for p in _NEGATING_PREFIXES} | {
                    term.key.removeprefix(p) for p in _NEGATING_PREFIXES
                }
            for key in sorted(key for key in keys if key in other.keys and key not in clause.keys):
                is_clear = clause.negated == other.negated and term.kind != "light" and term.key not in pair.got.keys
                yield (differs if is_clear else undecided)(f"says {quote([other.keys[key]])}, expected {quote([term])}")


def rivals(pair: Alignment) -> Faults:
    """The right value or name is the answer: not a remark beside another."""
    for clause, _ in pair.pairs:
        topic = clause.keys.keys() | (pair.given.keys.keys() if len(pair.wanted.clauses) == 1 else set())
        for term in (term for term in clause.terms if term.key in pair.answer and pair.is_exact(term)):
            context = {key for key in topic if key not in pair.answer or not pair.alike(term, pair.wanted.keys[key])}
            near = pair.got.near([term.key, *list(topic)[:30]])
            held = max((len(context & other.keys.keys()) for other in near if term.key in other.keys), default=None)
            for other in near if held is not None else ():
                shared = len(context & other.keys.keys())
                # As in "they say that it is $5, but it is $9".
                is_reply = other.opener == "but" and term.value and len(other.terms) == 1
                if term.key in other.keys or other.negated != clause.negated or not (shared or is_reply):
                    continue
                found = [
                    t
                    for t in other.terms
                    if pair.alike(term, t) and t.key not in topic and t.key not in pair.given.keys
                ]
                # A name that opens a sentence looks like any other word.
                if not (found or term.value) and pair.is_new(other.terms[0]) and other.terms[0].text.istitle():
                    found = other.terms[:1] * all(not pair.is_new(t) for t in other.terms[1:])
                says_no_more = all(t in found or not pair.is_new(t) for t in other.terms)
                if found and (
                    is_reply or shared > (held or 0) or (shared == held and says_no_more and pair.is_new(found[0]))
                ):
                    yield undecided(f"says {quote(found)} where {quote([term])} is expected")


def alternatives(pair: Alignment) -> Faults:
    """The answer is not one of several, nor one end of a range."""
    for left, right in pairwise(pair.got.terms):
        for term, other in ((left, right), (right, left)):
            if term.key in pair.answer and other.key not in pair.wanted.keys and other.kind != "light":
                is_range = right.link in ("-", "to") and all(
                    t.value and t.value.kind == "number" for t in (left, right)
                )
                is_listed = right.link in ("either", "and") and pair.alike(term, other)
                is_choice = right.link == "either" and (len(pair.answer) == 1 or (left.value and right.value))
                if is_choice or ((is_listed or is_range) and pair.is_new(other)):
                    yield undecided(f"offers {quote([other])} beside {quote([term])}")


def _tie(term: Term) -> str:
    return "" if term.link == "one" else term.link


def roles(pair: Alignment) -> Faults:
    """No two things have changed places, as in who beat whom, or from where to where."""
    shared = pair.wanted.keys.keys() & pair.got.keys.keys()
    wanted, got = ([term for term in side.terms if term.key in shared] for side in (pair.wanted, pair.got))
    got = got[: len(wanted)]
    moved = [at for at, (left, right) in enumerate(zip(wanted, got, strict=False)) if left.key != right.key]
    if not moved:
        # The same order with the voice changed, as in "A beat B" and "A was beaten by B".
        for left, right in zip(wanted[2:], got[2:], strict=False):
            if {left.link, right.link} == {"", "by"} and left.key in pair.names:
                yield undecided(f"{quote([left])} has another role")
    for key in sorted(shared):
        ends = {pair.wanted.keys[key].link, pair.got.keys[key].link}
        if ends == {"from", "to"} and len(pair.got.places[key]) == 1 and pair.got.keys[key].kind != "light":
            yield undecided(f'"from" and "to" have changed places at {quote([pair.got.keys[key]])}')
    before, after = (side[moved[0] : moved[-1] + 1] if moved else [] for side in (wanted, got))
    for head, tail in product(range(1, _LONGEST_NAME + 1), repeat=2):
        first, middle, last = before[:head], before[head:-tail], before[-tail:]
        if head + tail > len(before) or [t.key for t in (*last, *middle, *first)] != [t.key for t in after]:
            continue
        links = [_tie(term) for term in (*middle, last[0])]
        if links != [_tie(term) for term in after[tail : len(after) - head + 1]]:
            continue
        is_list = any(len(pair.wanted.holding(t[0].key)[0].terms) == len(t) for t in (first, last))
        is_equation = links[0] in ("is", "are", "was") and not middle
        is_tied = (middle or links[-1] in _ROLE_LINKS) and not is_list and not is_equation
        exact = [pair.is_exact(side[0]) and pair.is_exact(side[-1]) for side in (first, last)]
        is_plain = pair.language.code in _FIXED_WORD_ORDER and not any(exact)
        if is_tied and (is_plain or (all(exact) and pair.alike(first[0], last[0]))):
            yield differs(f"{quote(first)} and {quote(last)} have changed places")


def steps(pair: Alignment) -> Faults:
    """Steps that follow one another keep their order."""
    if any(clause.opener == "then" for clause in pair.wanted.clauses):
        position = {id(clause): at for at, clause in enumerate(pair.got.clauses)}
        order = [position[id(near[0])] for _, near in pair.pairs if near]
        if order != sorted(order):
            yield undecided("the steps are in another order")


def _slots(clause: Clause) -> Iterator[tuple[Term, tuple[str, ...]]]:
    """Each term with what stands beside it: on both sides at once, and on each side."""
    edge = Term("", "", "word")
    padded = [edge, *clause.terms, edge]
    for left, term, right in zip(padded, clause.terms, padded[2:], strict=False):
        before, after = (left.key, term.link, "_"), ("_", right.link, right.key)
        if left.key or right.key:
            yield term, before + after
        yield from ((term, side) for side, other in ((before, left), (after, right)) if other.key)


def wording(pair: Alignment) -> Faults:
    """The other words are there: none replaced in its place, no item left out, and few reworded."""
    missing = [
        t for t in pair.wanted.terms if t.key not in pair.got.keys and (t.kind != "light" or t.key in pair.answer)
    ]
    lost = pair.wanted.keys.keys() - pair.got.keys.keys()
    for clause, near in pair.pairs:
        if near and clause.keys.keys() <= near[0].keys.keys():
            continue
        owed = [term for term in clause.terms if term.key in pair.answer]
        if owed and all(term.key in lost for term in owed):
            yield undecided(f"lacks {quote(owed)}")
        fillers = {
            slot: term
            for other in near[:2]
            for term, slot in _slots(other)
            if term.key not in pair.wanted.keys and term.kind != "light"
        }
        for term, slot in _slots(clause):
            is_tight = len(slot) == 6 or (term.key in pair.answer and not pair.narrow) or term.key in pair.names
            is_gone = term.key in lost or (len(slot) == 6 and all(term.key not in other.keys for other in near[:1]))
            if slot in fillers and is_gone and is_tight and not (term.kind == "light" and pair.narrow):
                yield undecided(f"says {quote([fillers[slot]])}, expected {quote([term])}")
    owed = [term for term in missing if term.key in pair.answer]
    is_qualified = any(term.link in ("for", "with") or term.text.lower() == "only" for term in owed)
    if is_qualified or len(owed) > _MOST_LEFT_OUT * pair.narrow:
        absent = len({term.key for term in owed})
        is_reworded = absent <= sum(map(pair.is_new, pair.got.terms)) and pair.language.spaced
        # A verb is often reworded. What ends a clause or follows a preposition is more often the point.
        last = {clause.terms[-1].key for clause in pair.wanted.clauses}
        is_point = any(term.key in last or term.link in _PREPOSITIONS for term in owed)
        if is_point or not is_reworded or 1 - absent / len(pair.answer) < _LEAST_COVERED:
            yield undecided(f"lacks {quote(owed)}")


def additions(pair: Alignment) -> Faults:
    """A new word is harmless beside a whole claim. Inside one, or where a word is gone, it could mean anything."""
    is_bare = not pair.news and not pair.has_stance
    for clause, near in pair.pairs if pair.answer and not pair.narrow else ():
        for other in near[:1]:
            gone = [
                t for t in clause.terms if t.key not in pair.got.keys and (t.key in pair.answer or not pair.has_stance)
            ]
            # One light word may stand in for another.
            if any(term.kind == "light" and term.key not in clause.keys for term in other.terms):
                gone = [term for term in gone if term.kind != "light"]
            last = max(at for at, term in enumerate(other.terms) if term.key in clause.keys)
            beside = other.terms if gone else other.terms[: last * is_bare]
            if any(term.kind != "light" for term in gone):
                beside = [
                    t for part in pair.got.near(list(other.keys)) if part.sentence == other.sentence for t in part.terms
                ]
            if added := [term for term in beside if pair.is_new(term)]:
                yield undecided(f"says {quote(added)}, expected {quote(gone)}" if gone else f"adds {quote(added)}")


def unread(pair: Alignment) -> Faults:
    """In a language without word lists, any added word could be a denial."""
    terms = (*pair.given.terms, *pair.wanted.terms, *pair.got.terms)
    if pair.language.code == "en" and not any(term.link.isalpha() for term in terms):
        for clause, near in pair.pairs:
            if clause.terms[1:] and (added := [t for other in near[:1] for t in other.terms if pair.is_new(t)]):
                yield undecided(f"adds {quote(added)}")


RULES = (
    *(values, negation, opposites, names, roles, counted, periods, rivals, alternatives, steps),
    *(wording, additions, unread, qualified, contrasted, inserted, joined, attached, excepted),
)


def first_fault(pair: Alignment) -> Finding | None:
    """A difference if there is one, else a doubt."""
    doubt = None
    for rule in RULES:
        for finding in rule(pair):
            if finding.outcome == "differs":
                return finding
            doubt = doubt or finding
    return doubt
