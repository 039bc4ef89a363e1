"""Answers that need not be paid for again: those of an unfinished run and, if asked for, of earlier ones."""

import hashlib
from typing import TYPE_CHECKING, Any

import msgspec

from driftgate.contracts.answers import Reply, Request
from driftgate.engine.journal import Journal
from driftgate.files.json_text import encode
from driftgate.redaction import Redactor

if TYPE_CHECKING:
    from driftgate.engine.cache import Cache


class Memory:
    def __init__(self, identity: list[Any], journal: Journal, cache: "Cache | None", *, resume: bool) -> None:
        self._recovered = journal.recover() if resume else {}
        self.is_empty = not self._recovered and cache is None
        self._journal = journal
        self._cache = cache
        self._backend_hash = hashlib.sha256(encode(identity))
        self._redactor = Redactor()

    def key(self, request: Request) -> str:
        """Of the backend and all that it can see of the request. What only judges the answer is left out."""
        case = request.case
        digest = self._backend_hash.copy()
        digest.update(
            encode(
                (
                    case.id,
                    case.input,
                    case.system_prompt,
                    case.context,
                    case.metadata,
                    request.labels,
                    request.repeat,
                    request.history,
                )
            )
        )
        return digest.hexdigest()[:32]

    def look_for_secrets_again(self) -> None:
        self._redactor = Redactor()

    def resumed(self, key: str) -> Reply | None:
        """The unfinished run may have had no cache, and its journal ends with this one."""
        if (reply := self._recovered.get(key)) and self._cache:
            self._cache.put(key, reply)
        return reply

    def cached(self, key: str) -> Reply | None:
        return self._cache.get(key) if self._cache else None

    def keep(self, key: str, reply: Reply) -> None:
        if (answer := reply.answer) and self._redactor.suspects(reply):
            judged = [
                answer.output,
                answer.context,
                answer.tool_calls,
                answer.usage,
                answer.model,
                answer.model_version,
            ]
            if self._redactor.value(judged) != judged:
                # With the secret it may not be stored, and without it it would be judged wrongly.
                return
            hidden = msgspec.structs.replace(answer, metadata=self._redactor.value(answer.metadata))
            reply = msgspec.structs.replace(reply, answer=hidden)
        self._journal.append(key, reply)
        if self._cache:
            self._cache.put(key, reply)
