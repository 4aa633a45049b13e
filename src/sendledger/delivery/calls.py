"""One call to a provider: its time limit, and an outcome whatever the adapter does."""

import math
from dataclasses import replace
from typing import Any

from sendledger.content.stored import unpack
from sendledger.core.checks import check_addressed
from sendledger.core.errors import InvalidMessage
from sendledger.core.fields import DAY
from sendledger.core.identity import idempotency_key
from sendledger.core.message import Content, Outgoing
from sendledger.core.outcome import Accepted, Outcome, RateLimited, Rejected, Temporary, Unknown
from sendledger.delivery.parts import Parts
from sendledger.delivery.preparing import check_carried, divert
from sendledger.delivery.scrubbing import scrubbed
from sendledger.ledger.claims import Claim
from sendledger.logs import describe, log
from sendledger.providers.base import AnyProvider

MAX_RETRY_AFTER = DAY


def open_content(parts: Parts, data: bytes, sealed: bool) -> Content:
    """Diverted here too, so that staging on a copy of production's ledger mails nobody."""
    return divert(unpack(parts.keyring.unseal(data) if sealed else data), parts.redirect_to)


def outgoing(parts: Parts, claim: Claim) -> Outgoing[Any] | Rejected:
    """What the provider is to be handed, or why it must not be called."""
    data, claim.data = claim.data, None  # The claim outlives the call; the bytes need not.
    try:
        content = open_content(parts, data or b"", claim.sealed)
        check_addressed(content)
        # It may have been enqueued for another provider, or under other settings.
        check_carried(parts.providers[claim.provider], content, claim.sealed)
    except InvalidMessage as error:
        return scrubbed(Rejected(str(error), "unsupported"), ())
    except Exception as error:
        return Rejected(f"Its stored content cannot be read: {describe(error)}", "invalid_message")
    key = idempotency_key(claim.id, claim.revision)
    sealed = bool(claim.sealed)  # SQLite gives 0 or 1, and an adapter may put it in JSON.
    return Outgoing(claim.id, key, content, claim.created_at, sealed, claim.facts.expires_at)


def noting_diversion(parts: Parts, outcome: Outcome) -> Outcome:
    """The history must not look as if the recipient had got it."""
    if not parts.redirect_to:
        return outcome
    return replace(outcome, detail=f"Diverted to {parts.redirect_to}. {outcome.detail}".strip())


async def send(provider: AnyProvider, message: Outgoing[Any]) -> Outcome:
    try:
        with provider.time_limits.of(provider.time_limit):
            outcome = await provider.send(message)
        if not isinstance(outcome, Outcome):
            raise TypeError("not an outcome")
        if isinstance(outcome, (RateLimited, Temporary)) and outcome.retry_after is not None:
            wait = None if math.isnan(outcome.retry_after) else outcome.retry_after
            outcome = replace(outcome, retry_after=wait and min(max(wait, 0), MAX_RETRY_AFTER))
        has_text = outcome.detail or (isinstance(outcome, Accepted) and outcome.refused)
        secrets = provider.secrets if has_text else ()
        return scrubbed(outcome, secrets, message.sealed and message.content)
    except TimeoutError:
        return Unknown(f"No reply within {provider.time_limit:g} s.")
    except Exception as error:  # Nobody knows how far it got.
        log.error("adapter_failed", message_id=message.id, error=describe(error))
        return Unknown(describe(error), "adapter_error")
