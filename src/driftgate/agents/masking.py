"""Keys, email addresses and phone numbers become placeholders before text leaves the store."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from driftgate.files.json_text import BadJson, as_text, parse
from driftgate.redaction import Redactor, could_be_secret, is_secret_name

# Scripts that put spaces between words. In the others, an address may touch the text around it.
_LETTER = r"A-Za-z\u00c0-\u052f"
_WORD = rf"{_LETTER}0-9_"
_ESCAPED_LETTER = r"\\u0[0-5][0-9a-fA-F]{2}"
_EMAIL = rf"""(?:[{_WORD}.+%-]|(?<=[{_LETTER}])'(?=[{_LETTER}])|{_ESCAPED_LETTER}){{1,64}}(?:@|%40|\\u0040)
    (?:(?:[{_WORD}-]|{_ESCAPED_LETTER}){{1,63}}\.){{1,8}}[{_LETTER}]{{2,24}}"""
_KEY = r"""(?:sk|pk|rk|dai_sk|dai_pk|gsk|hf|gh[pousr]|github_pat|glpat|xox[abprs]|xai|whsec|npm|pypi|shpat
        |xapp|r8|pplx|tvly|lsv2|nvapi)[-_] (?=[\w-]{0,200}(?:[\dA-Z]|[a-z]{20}))[A-Za-z0-9_-]{16,}
    | (?:AKIA|ASIA)[0-9A-Z]{16} | AIza[\w-]{35} | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}
    | SG\.[\w-]{16,}\.[\w-]{16,} | ya29\.[\w-]{20,}"""
_DASH = r"\u2010-\u2015-"
_GAP = rf"\ \u00a0.{_DASH}"
_PHONE = rf"""(?: (?:\+|%2[bB])(?!\d+\.\d{{1,8}}(?![({_GAP}]?\d))\d(?:[(){_GAP}]{{0,2}}\d){{7,14}}
    | (?:1[{_GAP}]?)?(?:\(\d{{3}}\)[{_GAP}]?|\d{{3}}[{_GAP}])\d{{3}}[{_GAP}]\d{{4}}
    | \(?0[1-9]\d{{1,3}}\)?[ /-]\d{{3,4}}[ -]?\d{{3,4}} | 0[1-9](?:[ .]\d\d){{4}} | 0[1-9]\d{{8,9}}
    | \(\d\d\)\ ?\d{{4,5}}[ -]\d{{4}} | 00[1-9]\d{{0,2}}(?:\ \d{{2,4}}){{3,4}}
    ) (?:,?\ ?(?i:x|ext\.?|extension)\ ?\d{{1,6}})?"""
# A match starts at a word's edge, or after an escaped line break in JSON text, but never inside an escape.
_SENSITIVE = re.compile(
    rf"""(?P<pem>-----BEGIN\ [A-Z ]*PRIVATE\ KEY[A-Z ]*-----(?:[^-]|-(?!----))*+(?:-----END\ [A-Z ]*-----)?)
    | (?:(?<![{_WORD}\\.+%-])|(?<=\\[nrt])|(?<=\\)(?![nrt]|u[0-9a-fA-F]{{4}})|(?<=[{_LETTER}][.-])) (?:
        (?=[^\s@]{{0,200}}?(?:@|%40|\\u0040))(?P<email>{_EMAIL})
        | (?P<key>{_KEY}) | (?<!-)(?P<phone>{_PHONE}(?!-?[{_WORD}]))
    )""",
    re.VERBOSE,
)
# These go first, as a password before a host looks like an address.
_IN_PLACE = re.compile(
    r"""(?i) ://[^/\s:@]{0,200}:(?P<password>[^/\s"'<>]{1,200})@
    | authorization\\?["']?\ ?[:=]\ ?\\?["']?(?:basic|bearer|token)\ +(?P<header>[\w.~+/=-]{6,})
    | ://hooks\.slack\.com/services/(?P<hook>[\w/]{20,})
    | \bbearer\ +(?P<bearer>[\w.~+/=-]{16,})""",
    re.VERBOSE,
)
_PHONE_WORDS = "phone|mobile|whatsapp|fax|msisdn"
_SECRET_WORDS = r"""(?:api|access|secret|private|auth|subscription|signing|encryption|account|master)[_ -]?key
    | secret | passw(?:or)?d | passphrase | (?<![a-z])pwd | token"""
# Under a name as common as `key`, only a value that looks drawn at random is a credential.
_RANDOM = r"(?=[a-z]{0,200}\d)(?=\d{0,200}[a-z])[a-z\d]{20,}[\w%+/=-]*"
# Without separators, only the words before a number tell a phone from an order.
_NAMED = re.compile(
    rf"""(?i)(?:(?<![a-z]) | (?-i:(?<=[a-z][a-z])(?=[A-Z])))
        (?:{_PHONE_WORDS}|tele(?:ph|f)on|cell(?:phone|ular)|(?:cell|tel)(?![a-z])
            |(?:call|text|reach|ring)\ (?:me|us)|my\ number) [a-z_ ]{{0,12}}\W{{0,5}}
        (?!\d{{4}}-\d\d-\d\d\b)(?P<phone>\d(?:[ -]?\d){{6,14}})(?=x\d|\b)
    | (?:key|\bsig|signature|session)(?:\ is)?[ :="'\\]{{1,6}}(?P<random>{_RANDOM})
    | (?:{_SECRET_WORDS}) (?:\\?["'])? (?:[ \t]{{0,20}}(?P<sign>=>|[:=])[ \t]{{0,20}} | \ is:?\ ) (?:
        (?P<quote>\\?["'])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n\\])){{1,4096}}+)(?=(?P=quote))
        | (?![\w.]{{1,80}}(?:\(\)|[(\[]["'])|[<\[{{]|\$\{{)(?P<bare>(?:(?!&\w{{1,40}}=)[^\s"'`,;\\<])+)(?<![.)\]}}])
    )""",
    re.VERBOSE,
)
# Every match of a pattern above holds one of its cues, which are ten times quicker to look for.
_IN_PLACE_CUE = re.compile("://|authorization|bearer")
_SENSITIVE_CUES = [
    re.compile(cue) for cue in (r"@|%40|\\u0040|-----|eyJ|AKIA|ASIA|AIza", r"[-_.][\w-]{16}", r"\d(?:\W{0,2}\d){6}")
]
_NAMED_CUE = re.compile(f"{_PHONE_WORDS}|cell|tel| me| us|my number|key|sig|session|secret|pass|pwd|token")
_PHONE_NAME = re.compile(rf"(?i){_PHONE_WORDS}|(?<![a-z])(?:cell|tel)(?![a-z])")
_PHONE_VALUE = re.compile(r"(?i)(?=(?:\D*\d){7})[\d ().+-]{7,25}(?:(?:x|ext\.?) ?\d{1,6})?")
_SECRET_ENDING = re.compile(rf"(?i)(?:{_SECRET_WORDS})$", re.VERBOSE)
_PASSWORD = re.compile(r"(?i)pass(?:word|code)$")
_PLACEHOLDER = re.compile(r"<(?:KEY|EMAIL|PHONE)_\d+>|\[REDACTED\]")
# In a schema, these hold values of the property that they stand under.
_VALUES_OF_A_PROPERTY = ("default", "const", "examples", "example")
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 1000, 50_000


def _identity(kind: str, value: str) -> str:
    if kind == "email":
        return unquote(re.sub(r"\\u(\w{4})", lambda escape: chr(int(escape[1], 16)), value)).lower()
    return re.sub(r"\D", "", unquote(value)) if kind == "phone" else value


class Masker:
    """The same value always gets the same placeholder. They are numbered, as a hash of a phone number can be undone."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter(key=0, email=0, phone=0)
        self._numbers: dict[str, dict[str, int]] = {kind: {} for kind in self.counts}
        self._redactor = Redactor()
        # Every row repeats the system prompt, the keys of objects and, in a conversation, the earlier turns.
        self._clean: set[str] = set()
        # The phone numbers and keys of the row in hand, with their kinds.
        self._found: dict[str, str] = {}
        self._repeats: re.Pattern[str] | None = None

    def row(self, parts: Any, clues: Any = None) -> Any:
        """As `value`. A user may give a bare number or password that only a tool call, here or in `clues`, names."""
        counts, self._found = self.counts.copy(), {}
        self.value(clues)
        self.counts = counts.copy()
        masked = self.value(parts)
        written = as_text(masked) if self._found else ""
        if repeated := sorted((each for each in self._found if as_text([each])[2:-2] in written), key=len):
            self.counts = counts
            self._repeats = re.compile(rf"(?<![{_WORD}])(?:{'|'.join(map(re.escape, repeated[::-1]))})(?![{_WORD}])")
            masked, self._repeats = self.value(parts), None
        return masked

    def _placeholder(self, kind: str, value: str) -> str:
        if _PLACEHOLDER.fullmatch(value):
            return value
        known = self._numbers[kind]
        self.counts[kind] += 1
        if kind == "phone":
            self._found |= dict.fromkeys((value, _identity(kind, value)), kind)
        elif kind == "key" and could_be_secret(value):
            self._found[value] = kind
        return f"<{kind.upper()}_{known.setdefault(_identity(kind, value), len(known) + 1)}>"

    def _last_group(self, match: re.Match[str]) -> str:
        group = str(match.lastgroup)
        placeholder = self._placeholder(group if group in self.counts else "key", match[group])
        return (
            match.string[match.start() : match.start(group)]
            + placeholder
            + match.string[match.end(group) : match.end()]
        )

    def _named(self, match: re.Match[str]) -> str:
        """In prose, what follows such a name is mostly an ordinary word: `Password: required`."""
        if bare := match["bare"]:
            is_assigned = match["sign"] == "=" and len(bare) >= 6
            if not (is_assigned or (could_be_secret(bare) and (match["sign"] or re.search(r"\d", bare)))):
                return match[0]
        return self._last_group(match)

    def text(self, text: str) -> str:
        if text in self._clean and not self._repeats:
            return text
        if (masked := self._masked(text)) == text and len(text) <= _LONGEST_REMEMBERED:
            if len(self._clean) == _MOST_REMEMBERED:
                self._clean.clear()
            self._clean.add(text)
        return masked

    def _masked(self, text: str) -> str:
        if text.lstrip()[:1] in ("{", "["):
            with suppress(BadJson):
                # A repeated key would hide a value from us.
                masked = self.value(data := parse(text, unique_keys=True))
                return text if masked == data else as_text(masked)
        for secret in self._redactor.found_in(text):
            text = re.sub(re.escape(secret), lambda match: self._placeholder("key", match[0]), text)
        lower = text.lower()
        if _IN_PLACE_CUE.search(lower):
            text = _IN_PLACE.sub(self._last_group, text)
        if any(cue.search(text) for cue in _SENSITIVE_CUES):
            text = _SENSITIVE.sub(self._last_group, text)
        if _NAMED_CUE.search(lower):
            text = _NAMED.sub(self._named, text)
        if self._repeats:
            text = self._repeats.sub(lambda match: self._placeholder(self._found[match[0]], match[0]), text)
        return text

    def value(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {
                self.text(key): self.value(item, name if key in _VALUES_OF_A_PROPERTY else key)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.value(item, name) for item in value]
        if type(value) in (str, int) and _PHONE_NAME.search(name) and _PHONE_VALUE.fullmatch(str(value)):
            return self._placeholder("phone", str(value))
        if self._repeats and type(value) is int and self._repeats.fullmatch(str(value)):
            return self.text(str(value))
        if not isinstance(value, str):
            return self._placeholder("key", str(value)) if type(value) is int and _PASSWORD.search(name) else value
        is_secret = value and (is_secret_name(name) or _SECRET_ENDING.search(name))
        is_random = name.lower().endswith("key") and re.fullmatch(_RANDOM, value, re.IGNORECASE)
        return self._placeholder("key", value) if is_secret or is_random else self.text(value)
