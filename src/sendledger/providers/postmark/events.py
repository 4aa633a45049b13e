"""Postmark's words for a message's progress, in polls and in its unsigned webhooks."""

import hashlib
import hmac
from base64 import b64decode
from datetime import datetime
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, SecretStr, ValidationError
from pydantic.alias_generators import to_pascal

from sendledger.core.errors import WebhookRefused
from sendledger.core.evidence import Evidence, Status, Webhook
from sendledger.providers.http import REFERENCE

# Kinds of "bounce" that are no failure, such as `AutoResponder`, are left out and so kept raw.
STATUS_OF: dict[str, Status] = {
    "Transient": "delayed",
    **dict.fromkeys(("Bounced", "SoftBounce", "DnsError", "Blocked", "DMARCPolicy"), "failed"),
    **dict.fromkeys(("SpamNotification", "VirusNotification", "SMTPApiError"), "failed"),
    **dict.fromkeys(("ManuallyDeactivated", "Undeliverable"), "failed"),
    **dict.fromkeys(("Delivery", "Open", "Click"), "delivered"),
    **dict.fromkeys(("Delivered", "Opened", "LinkClicked"), "delivered"),
    **dict.fromkeys(("HardBounce", "BadEmailAddress"), "bounced"),
    "SpamComplaint": "complained",
}
_NOT_ABOUT_DELIVERY = ("SubscriptionChange", "SubscriptionChanged")


class _Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_pascal, hide_input_in_errors=True)


class _Details(_Model):
    delivery_message: str | None = None
    summary: str | None = None
    bounce_id: int | None = Field(default=None, alias="BounceID")


class Step(_Model):
    """One entry in a polled message's history."""

    type: str
    recipient: str | None = None
    received_at: datetime | None = None
    details: _Details = _Details()

    def evidence(self, word: str) -> Evidence:
        return Evidence(
            raw=word,
            status=STATUS_OF.get(word),
            detail=self.details.delivery_message or self.details.summary or "",
            recipient=self.recipient,
            at=self.received_at.timestamp() if self.received_at else None,
        )


class _Event(_Model):
    record_type: str
    type: str | None = None  # Of a bounce.
    message_id: str | None = Field(default=None, alias="MessageID")
    metadata: dict[str, Any] | None = None
    details: str | None = None
    recipient: str | None = Field(default=None, validation_alias=AliasChoices("Recipient", "Email"))
    at: datetime | None = Field(
        default=None, validation_alias=AliasChoices("DeliveredAt", "BouncedAt", "ReceivedAt")
    )


def history(details: dict[str, Any]) -> list[Step]:
    steps = map(Step.model_validate, details.get("MessageEvents") or ())
    return [each for each in steps if each.type not in _NOT_ABOUT_DELIVERY]


def verify(webhook: Webhook, secret: SecretStr | None) -> None:
    """Postmark signs nothing, so the proof is the password in the webhook's URL."""
    if not secret:
        raise WebhookRefused("Set `webhook_secret` to the password in Postmark's webhook URL.")
    scheme, _, encoded = webhook.headers.get("authorization", "").partition(" ")
    try:
        password = b64decode(encoded).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        password = b""
    if not hmac.compare_digest(password, secret.get_secret_value().encode()):
        raise WebhookRefused("The Basic auth password is not `webhook_secret`.")


def read(webhook: Webhook) -> list[Evidence]:
    try:
        event = _Event.model_validate_json(webhook.body)
    except ValidationError:
        raise WebhookRefused("The body is not a Postmark event.") from None
    if event.record_type in _NOT_ABOUT_DELIVERY:
        return []
    word = event.type if event.record_type == "Bounce" and event.type else event.record_type
    evidence = Evidence(
        raw=word,
        status=STATUS_OF.get(word),
        detail=event.details or "",
        reference=(event.metadata or {}).get(REFERENCE),
        provider_id=event.message_id,
        recipient=event.recipient,
        at=event.at.timestamp() if event.at else None,
        # A retry has the same body, whether or not it has a trace header.
        event_id=hashlib.sha256(webhook.body).hexdigest()[:32],
    )
    return [evidence]
