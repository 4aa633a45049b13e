"""Keeping an excerpt of a provider's reply, without any secret that it echoes."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeVar

from sendledger.core.message import Content
from sendledger.core.outcome import Accepted
from sendledger.core.text import one_line

EXCERPT_LENGTH = 500
NAME_LENGTH = 200

_NAMES = {"reason", "provider_id", "raw", "reference", "recipient", "event_id", "address"}

# What a token or code looks like: it has a digit, or is longer than most words.
_TOKEN = re.compile(r"(?=[\w-]*\d)[\w-]{4,}|[\w-]{16,}")
_UNSEEN_TOKEN = re.compile(r"\d{6,}|[\w-]{32,}")

T = TypeVar("T")


def excerpt(reply: str, secrets: Iterable[str], sealed: Content | bool = False) -> str:
    """`sealed` is the content to keep out of it, or True to hide whatever looks like a token."""
    reply = reply[: 20 * EXCERPT_LENGTH]
    for secret in filter(None, secrets):
        reply = reply.replace(secret, "[secret]")
    if sealed is True:
        reply = _UNSEEN_TOKEN.sub("[hidden]", reply)
    elif sealed:
        bodies = [getattr(sealed, part, None) or "" for part in ("subject", "text", "html")]
        written = " ".join([*bodies, *(text for _, text in getattr(sealed, "alternatives", ()))])
        tokens = set(_TOKEN.findall(written))

        def hide(word: re.Match[str]) -> str:  # Echoes get cut short, or run into an escape.
            echoed = word[0] in written or any(token in word[0] for token in tokens)
            return "[sealed]" if echoed else word[0]

        reply = _TOKEN.sub(hide, reply)
    return one_line(reply)[:EXCERPT_LENGTH]


def scrubbed(answer: T, secrets: Iterable[str], sealed: Content | bool = False) -> T:
    """An outcome, look-up or event, with each piece of the provider's text made fit to store."""
    if isinstance(answer, Accepted) and _is_bare(answer):
        return answer
    told: Any = answer
    changes: dict[str, Any] = {}
    if detail := getattr(told, "detail", None):
        changes["detail"] = excerpt(str(detail), secrets, sealed)
    for name in _NAMES & told.__dataclass_fields__.keys():
        given = getattr(told, name)
        if given is not None and (clean := one_line(str(given))[:NAME_LENGTH]) != given:
            changes[name] = clean
    if isinstance(answer, Accepted) and answer.refused:
        changes["refused"] = tuple(scrubbed(each, secrets, sealed) for each in answer.refused)
    return replace(told, **changes) if changes else answer


def _is_bare(accepted: Accepted) -> bool:
    """As nearly every outcome is: a plain id, and no other text."""
    id = accepted.provider_id
    is_plain = type(id) is str and len(id) <= NAME_LENGTH and one_line(id) == id
    return is_plain and not accepted.detail and not accepted.refused
