"""Resend's words for a message's progress, and its webhooks, which Svix signs."""

import hmac
from base64 import b64decode, b64encode
from datetime import datetime

from pydantic import BaseModel, Field, SecretStr, ValidationError

from sendledger.core.errors import WebhookRefused
from sendledger.core.evidence import Evidence, Status, Webhook
from sendledger.providers.http import REFERENCE

MAX_AGE = 300  # Each retry is signed afresh.

STATUS_OF: dict[str, Status] = {
    **dict.fromkeys(("queued", "scheduled", "sent"), "pending"),
    "delivery_delayed": "delayed",
    # `bounced` alone may be a full mailbox. Only one known to be permanent blames the address.
    **dict.fromkeys(("failed", "canceled", "suppressed", "bounced"), "failed"),
    **dict.fromkeys(("delivered", "opened", "clicked"), "delivered"),
    "complained": "complained",
}


class _Cause(BaseModel):
    type: str | None = None
    message: str | None = None
    reason: str | None = None


class _Data(BaseModel):
    email_id: str | None = None
    to: list[str] = Field(default_factory=list)
    tags: dict[str, str] | None = None
    bounce: _Cause | None = None
    failed: _Cause | None = None
    suppressed: _Cause | None = None


class _Event(BaseModel):
    type: str
    created_at: datetime
    data: _Data


def signing_key(secret: SecretStr) -> bytes:
    try:
        key = b64decode(secret.get_secret_value().strip().removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise ValueError("It must be the webhook's signing secret from Resend: whsec_…")
    return key


def verify(webhook: Webhook, secret: SecretStr | None) -> None:
    if not secret:
        raise WebhookRefused("Set `webhook_secret` to the webhook's signing secret from Resend.")
    id, timestamp, given = (
        webhook.headers.get(f"svix-{name}", "").encode(errors="replace")
        for name in ("id", "timestamp", "signature")
    )
    signed = b".".join((id, timestamp, webhook.body))
    expected = b"v1," + b64encode(hmac.digest(signing_key(secret), signed, "sha256"))
    if not any(hmac.compare_digest(expected, each) for each in given.split()):
        raise WebhookRefused("The signature does not match. Check `webhook_secret`.")
    if not timestamp.isdigit() or abs(webhook.now - float(timestamp)) > MAX_AGE:
        raise WebhookRefused(f"It was not signed within {MAX_AGE} s of now. Check the clock.")


def read(webhook: Webhook) -> list[Evidence]:
    try:
        event = _Event.model_validate_json(webhook.body)
    except ValidationError:
        raise WebhookRefused("The body is not a Resend event.") from None
    subject, _, word = event.type.partition(".")
    if subject != "email" or word == "received":
        return []
    data = event.data
    cause = data.bounce or data.failed or data.suppressed or _Cause()
    is_hard = word == "bounced" and cause.type == "Permanent"
    evidence = Evidence(
        raw=word,
        status="bounced" if is_hard else STATUS_OF.get(word),
        detail=cause.message or cause.reason or "",
        reference=(data.tags or {}).get(REFERENCE),
        provider_id=data.email_id,
        recipient=data.to[0] if len(data.to) == 1 else None,
        at=event.created_at.timestamp(),
        event_id=webhook.headers.get("svix-id"),
    )
    return [evidence]
