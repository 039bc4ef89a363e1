"""Keeping credentials out of everything that is stored or shown."""

import os
import re
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from driftgate.files.json_text import BadJson, encode, map_strings, parse

REDACTED = "[REDACTED]"
_SECRET_NAME = re.compile(
    r"(?:(?:^|[-_.])(?:token|secret|password|passwd|authorization|cookie|credentials?)"
    r"|(?:api|access|secret|private|auth|subscription)[-_]?key|(?:access|auth|api|refresh|session)token|clientsecret)$",
    re.IGNORECASE,
)
_SECRET_WORDS = (b"token", b"secret", b"passw", b"authorization", b"cookie", b"credential", b"key")
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
_NAME_PART = re.compile(r"(?:[a-z]{1,15}|[A-Z]{1,15})?(?:[A-Z][a-z]{2,14}|I[dD]){0,8}\d{0,4}")
_MAY_HOLD_A_KEY = re.compile(r"(?:_KEY|PASSWORD|_PASS|_PWD|_PAT|(?:API|SECRET)_KEY_\w+)$")
_KEY_OF_A_SECRET = re.compile(
    r"(?:(?:CRYPT(?:ION)?|SIGN(?:ING)?|MASTER|LICEN[CS]E|ADMIN|JWT|HMAC|SESSION)_KEY|PASSWORD)$"
)
# As in MAX_TOKEN or COST_PER_TOKEN.
_COUNT = re.compile(r"\d{1,8}|0\.\d+")
_SHORTEST = 6
_named: set[str] = set()


@lru_cache(10_000)
def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def remember_secret(value: str) -> None:
    """Treat `value` as a credential whatever the variable that holds it is called."""
    _named.add(value)


def could_be_secret(value: str) -> bool:
    """Stand-in keys such as `ollama` or `test` are ordinary words, and must stay readable in answers."""
    return len(value) >= 12 or (len(value) >= _SHORTEST and not value.isalpha())


def _is_key(name: str, value: str) -> bool:
    """`STRIPE_KEY` holds a credential, but `PARTITION_KEY=customer_id` a name, which data is full of."""
    if not _MAY_HOLD_A_KEY.search(name):
        return False
    if _KEY_OF_A_SECRET.search(name) or re.match(r"[spr]k[-_]", value) or "secret" in value.lower():
        return True
    parts = re.split(r"[-_.:/#,{} ]", value)
    mixed = sum(not part.isalpha() for part in parts if part)
    return mixed > 3 or not all(map(_NAME_PART.fullmatch, parts))


@lru_cache(4)
def _secrets_among(environment: tuple[tuple[str, str], ...], named: frozenset[str]) -> tuple[list[str], set[bytes]]:
    """Their spellings, longest first, and how those start in JSON."""
    values = set(named)
    for name, value in environment:
        is_count = name.upper().endswith("TOKEN") and _COUNT.fullmatch(value)
        if (is_secret_name(name) and not is_count) or _is_key(name.upper(), value.strip()):
            values.add(value.strip())
        values.update(_URL_PASSWORD.findall(value))
    usable = [value for value in values if could_be_secret(value) and value.isprintable()]
    spellings = {spelling for value in usable for spelling in (value, quote(value, safe=""))}
    return sorted(spellings, key=len, reverse=True), {encode(secret[:_SHORTEST])[1:-1] for secret in spellings}


class Redactor:
    """Hides the credentials that this process can see when the redactor is made."""

    def __init__(self) -> None:
        self._secrets, self._starts = _secrets_among(tuple(os.environ.items()), frozenset(_named))

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
            # A message may have shortened the text that it quotes in the middle of a secret.
            if "…" in text and secret[:_SHORTEST] in text:
                for length in range(len(secret), _SHORTEST - 1, -1):
                    text = text.replace(f"{secret[:length]}…", f"{REDACTED}…")
        return text

    def found_in(self, text: str) -> list[str]:
        """The credentials that stand in it, whole or shortened."""
        starts = [secret for secret in self._secrets if secret[:_SHORTEST] in text]
        return [
            secret
            for secret in starts
            if any(f"{secret[:n]}…" in text for n in range(_SHORTEST, len(secret))) or secret in text
        ]

    def suspects(self, value: Any) -> bool:
        """False if there is certainly nothing to hide."""
        return bool(self._starts) and any(map(encode(value).__contains__, self._starts))

    def is_in_json(self, data: bytes) -> bool:
        """Whether `value` would hide something in it."""
        if not any(map(data.__contains__, self._starts)):
            return False
        try:
            return bool(map_strings(value := parse(data), self.text) != value)
        except (BadJson, UnicodeDecodeError):
            return False

    def value(self, value: Any) -> Any:
        return map_strings(value, self.text) if self.suspects(value) else value


def hide_named(metadata: Any) -> Any:
    """Metadata with whatever stands under a name such as `api_key` hidden."""
    data = encode(metadata).lower()
    return _hide_named(metadata) if any(word in data for word in _SECRET_WORDS) else metadata


def hide_own_named(fields: dict[str, Any]) -> dict[str, Any]:
    """As `hide_named`, without looking into the values, where `password` may be a tool's parameter."""
    return {key: REDACTED if is_hidden(key, value) else value for key, value in fields.items()}


def is_hidden(name: str, value: Any) -> bool:
    """A flag such as `has_cookie` gives nothing away."""
    return is_secret_name(name) and value is not None and type(value) is not bool


def cannot_segment(key: str) -> str:
    return f"cannot make segments by '{key}', as that name marks a credential, which is not stored; rename the key"


def _hide_named(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: REDACTED if is_hidden(key, item) else _hide_named(item) for key, item in value.items()}
    return [_hide_named(item) for item in value] if isinstance(value, list) else value
