"""What Postmark's reply to a send means. Its `ErrorCode` is not an HTTP status."""

import re

from sendledger.core.message import EmailContent
from sendledger.core.outcome import (
    Accepted,
    AccountProblem,
    Outcome,
    Refusal,
    Rejected,
    Temporary,
    Unknown,
)
from sendledger.providers.http_client import Reply

_ACCOUNT_PROBLEMS = {
    10: "bad_credentials",
    **dict.fromkeys((400, 401), "sender_refused"),
    405: "quota_exceeded",
    **dict.fromkeys((409, 412, 413, 422, 1235, 1236, 1480), "account_blocked"),
}
# An inactive address may have bounced, but also complained or been blocked by hand.
_INACTIVE = "Postmark has marked this address inactive. Reactivate it in Postmark."


def outcome_of(reply: Reply) -> Outcome:
    code, text = reply.json.get("ErrorCode"), str(reply.json.get("Message", ""))
    if reply.ok and reply.json.get("MessageID"):  # A delayed acceptance has no `ErrorCode`.
        refused = tuple(Refusal(address, _INACTIVE) for address in _inactive(text))
        return Accepted(str(reply.json["MessageID"]), "" if text == "OK" else text, refused)
    if (reply.status, code) == (503, 100):  # Maintenance.
        return Temporary(reply.detail, retry_after=reply.retry_after)
    if reply.status not in (200, 422) or not code or not isinstance(code, int):
        return reply.outcome()
    detail = f"HTTP {reply.status}, code {code}: {text}"
    if code in _ACCOUNT_PROBLEMS:
        return AccountProblem(detail, _ACCOUNT_PROBLEMS[code])
    match code:
        case 300 | 403 if "'From'" in text:
            return AccountProblem(detail, "sender_refused")
        case 300 if "'To'" in text:
            return Rejected(detail, "bad_address")
        case 411:
            return Rejected(detail, "unsupported")
        case 300 | 402 | 403 | 406:
            return Rejected(detail)
    return Unknown(detail, "provider_error") if reply.ok else Rejected(detail)


def doubt_if_partial(outcome: Outcome, content: EmailContent) -> Outcome:
    """A refusal that names only some recipients as inactive may have gone to the others."""
    inactive = _inactive(outcome.detail) if isinstance(outcome, Rejected) else None
    if inactive and any(each.lower() not in inactive for each in content.recipients):
        return Unknown(outcome.detail, "provider_error")
    return outcome


def _inactive(text: str) -> list[str]:
    """Postmark names the recipients that it skipped only in its prose."""
    words = re.split(r"[\s,]+", text.lower().partition("inactive addresses:")[2])
    return [word.rstrip(".") for word in words if "@" in word]
