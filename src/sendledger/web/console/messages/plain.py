"""A message's facts in an office's words. `admin/wording.py` has them for an engineer."""

import re
from collections.abc import Iterator

from sendledger.admin.history import MessageHistory
from sendledger.core.outcome import explain
from sendledger.core.recipient import RecipientState
from sendledger.ledger.messages.queries import Attempt, Message
from sendledger.ledger.shared.audit import Action
from sendledger.web.console.reports.words import person

#: The state whose colour it has, its label, and what it means.
RECIPIENTS: dict[RecipientState, tuple[str, str, str]] = {
    "sent": ("sent", "sent", ""),
    "bounced": ("dead", "bounced", "It came back undelivered."),
    "refused": ("dead", "refused", "The mail provider would not take it for this address."),
    "suppressed": ("held", "suppressed", "This address is on the list of those that get no mail."),
    "deferred": ("held", "deferred", "The mail provider asked us to wait. It will be tried again."),
    "waiting": ("queued", "waiting", ""),
    "in_doubt": ("held", "in doubt", "It may or may not have gone out."),
    "not_sent": ("dead", "not sent", ""),
    "resent": ("queued", "own copy", "Someone had a copy made for this recipient alone."),
    "dropped": ("cancelled", "given up", "Someone decided not to try this address again."),
}

_ACCOUNT = "The mail provider is not taking mail from your account. An operator can find out why."
_NO_ANSWER = "It was handed to the mail provider, but no clear answer came back."
_REASONS = {
    **dict.fromkeys(("bad_credentials", "bad_certificate", "account_blocked"), _ACCOUNT),
    **dict.fromkeys(("reply_lost", "provider_error", "key_conflict", "adapter_error"), _NO_ANSWER),
    "lease_lapsed": "sendledger was interrupted while it was handing the mail over.",
    "restored": "The records were restored from a backup, which may have missed its sending.",
    "not_searchable": "It was not found in the Sent folder, but it may be there without our mark.",
    "not_started": "sendledger was stopped just before it could send it.",
    "invalid_address": "The address is missing, or is not written correctly.",
    "outside_window": "It waits for the hours in which its report is sent.",
    "over_quota": "Today's allowance of mail is used up.",
    "too_many_recipients": "It has more recipients than a day's allowance of mail.",
    "expired": "It could not be sent in time.",
    "suppressed": "The address is on the list of those that get no mail.",
    "resolved": "Someone found out that it was sent.",
    "not_sent": "Someone found out that it never went out.",
    "dropped": "Someone gave it up.",
}
#: For these reasons the detail is sendledger's own sentence, and not a server's reply.
_OWN_DETAIL = ("invalid_address", "file_problem", "invalid_message", "cancelled")

_DELIVERY: dict[str | None, str] = {
    None: "The mail provider took it, and has not said whether it arrived.",
    "pending": "The mail provider says that it is on its way.",
    "delayed": "It is delayed, and the mail provider is still trying.",
    "failed": "The mail provider took it, but could not deliver it.",
    "delivered": "The mail provider says that it was delivered.",
    "bounced": "It bounced: it came back, because an address does not take mail.",
    "complained": "It was delivered, and a recipient reported it as spam.",
}
_SUPPRESSED_FOR = {
    "application": "An application added it.",
    "bounced": "Mail to it came back.",
    "complained": "Its owner reported a mail as spam.",
    "unsubscribed": "Its owner unsubscribed.",
}
_DEEDS = {
    "redrive": "tried again",
    "resend": "sent again",
    "resolve sent": "marked as sent",
    "resolve not_sent": "marked as not sent",
    "resolve resend": "sent again, despite the doubt",
    "resolve drop": "given up",
    "cancel": "cancelled",
    "move": "moved to another provider",
    "reschedule": "rescheduled",
    "erase": "erased",
    "suppress": "suppressed",
    "lift": "suppression lifted",
    "unsubscribe": "unsubscribed",
    "subscribe": "subscribed again",
    "export": "exported",
    "run": "started",
    "try again": "started again",
    "approve": "approved",
    "pause": "paused",
    "resume": "resumed",
    "correct": "corrected",
    "rebuild": "rebuilt",
    "request rebuild": "rebuild requested",
    "send again": "sent again",
    "skip": "skipped",
    "catch-up": "caught up",
    "test": "test sent",
    "acknowledge": "acknowledged",
    "dismiss": "dismissed",
    "override": "address fixed for later runs",
    "undo-override": "fixed address undone",
    "retry": "events tried again",
    "replay": "events replayed",
    "discard": "events discarded",
    "upload": "uploaded",
    "authorize": "signed in to the mailbox",
}


def reason(code: str | None) -> str:
    return _REASONS.get(code or "") or explain(code)


def why(message: Message) -> str:
    detail = message.detail if message.reason in _OWN_DETAIL else None
    return f"{reason(message.reason)} {detail or ''}".strip()


def outcome(history: MessageHistory) -> tuple[str, str, str]:
    """The tone, what happened, and why."""
    message, because = history.message, why(history.message)
    if message.state == "sent":
        delivery = because or _DELIVERY[message.delivery]
        if any(each.is_listed for each in history.recipients):
            return "warn", "This was sent, but not to everyone.", "See who was left out below."
        if message.delivery in ("bounced", "failed"):
            whom = " for everyone" if len(history.recipients) > 1 else ""
            return "bad", f"This was sent, but did not arrive{whom}.", delivery
        return "good", "This was sent.", delivery
    rest = " to everyone" if history.accepted_for else ""
    if message.state == "unknown":
        return "warn", "This may or may not have been sent.", because
    if message.state in ("dead", "suppressed", "cancelled"):
        tone = "bad" if message.state == "dead" else "warn"
        if message.in_doubt:
            return tone, "This was stopped, but may have been sent before that.", because
        return tone, f"This was not sent{rest}.", because
    if message.state == "held":
        return (
            "warn",
            "This is on hold.",
            "Its run is being prepared, awaits approval or is paused.",
        )
    if message.state == "sending":
        return "busy", "This is being sent now.", ""
    return "busy", f"This is waiting to be sent{' to the others' if rest else ''}.", because


def deed(action: Action) -> tuple[str, str]:
    """What was done, and the rest of the record."""
    name, detail = action.action, action.detail or ""
    if name == "resolve":
        resolution, _, detail = detail.partition("; ")
        name = f"resolve {resolution}"
    return _DEEDS.get(name, name).capitalize(), detail


def is_about_a_message(action: Action) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{32}", action.target))


def suppressed_for(code: str, detail: str | None) -> str:
    if code == "operator":
        return f"Added by {person(detail)}." if detail else "Someone here added it."
    return _SUPPRESSED_FOR.get(code) or reason(code)


def timeline(history: MessageHistory) -> list[tuple[float, str]]:
    return sorted(_events(history), key=lambda each: each[0])


def _events(history: MessageHistory) -> Iterator[tuple[float, str]]:
    yield history.message.created_at, "Prepared."
    for attempt in history.attempts:
        yield attempt.ended_at or attempt.started_at, _attempt(attempt)
    told = {each.status: each.at for each in reversed(history.observations)}
    yield from ((at, _DELIVERY[status]) for status, at in told.items() if status in _DELIVERY)
    for action in history.actions:
        what, detail = deed(action)
        shown = detail and action.action != "resend"  # That one has only ids.
        yield action.at, f"{what} by {person(action.operator)}{f' ({detail})' if shown else ''}."


def _attempt(attempt: Attempt) -> str:
    if attempt.outcome is None:
        return "Handed to the mail provider."
    return "The mail provider took it." if attempt.outcome == "accepted" else reason(attempt.reason)
