"""The attributes that django-anymail gives a message. Each is honoured, or refused by name."""

from datetime import UTC, date, datetime, time
from typing import Any

from django.core.mail import EmailMessage
from django.utils import timezone
from django.utils.functional import Promise

from sendledger.core.errors import InvalidMessage
from sendledger.delivery.options import Options

_RENDER = "For each recipient, call `get_ledger().enqueue(Email(template=..., data=...), key=...)`."
_ONE_EACH = "Send one message to each recipient."
_TRACKING = "Set tracking in your provider's account."
_REMEDIES = {
    "template_id": _RENDER,
    "merge_data": _RENDER,
    "merge_global_data": _RENDER,
    "merge_headers": _ONE_EACH,
    "merge_metadata": _ONE_EACH,
    "track_clicks": _TRACKING,
    "track_opens": _TRACKING,
    "envelope_sender": "The envelope has the same sender as the mail.",
    "esp_extra": "Nothing is passed on to the provider's own API.",
}
# Even when empty, these tell Anymail to hide the recipients from each other.
_BATCH = ("merge_data", "merge_headers", "merge_metadata")


def read_options(message: EmailMessage) -> Options:
    refused = [
        f"`{name}`: {remedy}"
        for name, remedy in _REMEDIES.items()
        if (value := _given(message, name)) is not None
        and (value not in ({}, "") or (name in _BATCH and len(message.to) > 1))
    ]
    if refused:
        raise InvalidMessage(
            f"The message has Anymail attributes that cannot be honoured. {' '.join(refused)}"
        )
    return Options(
        send_at=_moment(_given(message, "send_at")),
        tags=_plain(_given(message, "tags")),
        metadata=_plain(_given(message, "metadata")),
    )


def _given(message: EmailMessage, name: str) -> Any:
    value = getattr(message, name, None)
    return None if getattr(value, "__name__", None) == "UNSET" else value  # Anymail's "not set".


def _plain(value: Any) -> Any:
    """Lazy strings become text."""
    if isinstance(value, dict):
        return {name: str(v) if isinstance(v, Promise) else v for name, v in value.items()}
    if isinstance(value, list | tuple):
        return [str(each) if isinstance(each, Promise) else each for each in value]
    return value


def _moment(value: Any) -> datetime | None:
    """As in Anymail, a date or a time without a zone is in Django's current time zone."""
    if value is None:
        return None
    try:
        if isinstance(value, str):
            value = datetime.fromisoformat(value)
        elif not isinstance(value, date):
            value = datetime.fromtimestamp(value, UTC)
    except (TypeError, ValueError, OverflowError, OSError):
        raise InvalidMessage(
            "`send_at` must be a datetime, a date, a Unix time in seconds or ISO 8601 text."
        ) from None
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return moment if timezone.is_aware(moment) else timezone.make_aware(moment)
