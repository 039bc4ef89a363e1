"""Keys, email addresses and phone numbers become placeholders before text leaves the store."""

import re
from collections import Counter
from typing import Any

from driftgate.redaction import is_secret_name

# Scripts that put spaces between words. In the others, an address may touch the text around it.
_LETTER = r"A-Za-z\u00c0-\u052f"
_WORD = rf"{_LETTER}0-9_"
_KEY = r"""(?:sk|pk|rk|dai_sk|dai_pk|gsk|hf|gh[pousr]|github_pat|glpat|xox[abprs]|xai|whsec)[-_]
        (?=[\w-]{0,200}[\dA-Z])[A-Za-z0-9_-]{16,}
    | (?:AKIA|ASIA)[0-9A-Z]{16} | AIza[\w-]{35} | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}
    | (?<=Bearer\ )[\w.~+/=-]{16,}"""
_PHONE = r"""\+\d(?:[ .()-]{0,2}\d){7,14} | (?:1[ .-]?)?(?:\(\d{3}\)[ .-]?|\d{3}[ .-])\d{3}[ .-]\d{4}
    | \(?0[1-9]\d{1,3}\)?[ /-]\d{3,4}[ -]?\d{3,4} | 0[1-9](?:[ .]\d\d){4} | 0[1-9]\d{8,9}"""
# A match starts at a word's edge, or after an escaped line break in JSON text, but never inside an escape.
_SENSITIVE = re.compile(
    rf"""(?P<pem>-----BEGIN\ [A-Z ]*PRIVATE\ KEY-----[^-]*-----END\ [A-Z ]*PRIVATE\ KEY-----)
    | (?:(?<![{_WORD}\\.+%-])|(?<=\\[nrt])|(?<=[{_LETTER}][.-])) (?:
        (?P<email>[{_WORD}.+%-]{{1,64}}@(?:[{_WORD}-]{{1,63}}\.){{1,8}}[{_LETTER}]{{2,24}})
        | (?P<key>{_KEY}) | (?<!-)(?P<phone>(?:{_PHONE})(?![{_WORD}-]))
    )""",
    re.VERBOSE,
)
# Without separators, only the words before a number tell a phone from an order.
_NAMED = re.compile(
    r"""(?i)(?P<lead>\b(?:phone|mobile|cell|tel|whatsapp|(?:call|text|reach)\ me)[a-z_ ]{0,12}\W{0,5})
        (?P<phone>\d{7,15})\b
    | (?P<lead2>(?:api[_ -]?key|secret|password|token)\\?["']?\ ?[:=]\ ?\\?["']?)
        (?P<key>(?=[\w.~+/-]{0,64}\d)[\w.~+/-]{8,})""",
    re.VERBOSE,
)


class Masker:
    """The same value always gets the same placeholder. They are numbered, as a hash of a phone number can be undone."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter(key=0, email=0, phone=0)
        self._numbers: dict[str, dict[str, int]] = {kind: {} for kind in self.counts}

    def _placeholder(self, kind: str, value: str) -> str:
        known = self._numbers[kind]
        value = re.sub(r"\D", "", value) if kind == "phone" else value.lower() if kind == "email" else value
        self.counts[kind] += 1
        return f"<{kind.upper()}_{known.setdefault(value, len(known) + 1)}>"

    def text(self, text: str) -> str:
        def whole(match: re.Match[str]) -> str:
            return self._placeholder("key" if match["pem"] else str(match.lastgroup), match[0])

        def after_lead(match: re.Match[str]) -> str:
            kind = str(match.lastgroup)
            return (match["lead"] or match["lead2"]) + self._placeholder(kind, match[kind])

        return _NAMED.sub(after_lead, _SENSITIVE.sub(whole, text))

    def value(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {self.text(key): self.value(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item, name) for item in value]
        if type(value) in (str, int) and "phone" in name.lower() and re.fullmatch(r"[\d ().+-]{7,}", str(value)):
            return self._placeholder("phone", str(value))
        if isinstance(value, str):
            return self._placeholder("key", value) if value and is_secret_name(name) else self.text(value)
        return value
