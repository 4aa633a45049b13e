"""Sends an application's important mail once, or lists it with the reason why not.

The package holds a pytest plugin, but no test: PYTEST_DONT_REWRITE
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sendledger.core.account import Account, Grant
from sendledger.core.errors import (
    AccountsUnavailable,
    InputError,
    InvalidAddress,
    InvalidCursor,
    InvalidMessage,
    InvalidToken,
    KeyConflict,
    LedgerUnavailable,
    NotFound,
    SendLedgerError,
    SettingsError,
    SuppressionStands,
    TooLate,
    TooManyRequests,
    WebhookRefused,
    WrongDatabase,
)
from sendledger.core.evidence import Evidence, Webhook
from sendledger.core.finding import Finding
from sendledger.core.outcome import (
    Absent,
    Accepted,
    AccountProblem,
    Found,
    NoAnswer,
    Outcome,
    RateLimited,
    Refusal,
    Rejected,
    Temporary,
    Unknown,
)

if TYPE_CHECKING:
    from sendledger.admin.own_suppressions import Suppression
    from sendledger.app import SendLedger
    from sendledger.core.address import Address
    from sendledger.core.message import (
        Attachment,
        Email,
        EmailContent,
        Outgoing,
        Reference,
        Sms,
        SmsContent,
    )
    from sendledger.delivery.options import Options
    from sendledger.events.feed import EventPage
    from sendledger.ledger.messages.intake import Enqueued
    from sendledger.ledger.messages.statuses import MessageStatus
    from sendledger.providers.base import Provider, ProviderSettings
    from sendledger.receipts.settlement import Line, Merchant, Settlement, Shipment

__all__ = [
    "Absent",
    "Accepted",
    "Account",
    "AccountProblem",
    "AccountsUnavailable",
    "Address",
    "Attachment",
    "Email",
    "EmailContent",
    "Enqueued",
    "EventPage",
    "Evidence",
    "Finding",
    "Found",
    "Grant",
    "InputError",
    "InvalidAddress",
    "InvalidCursor",
    "InvalidMessage",
    "InvalidToken",
    "KeyConflict",
    "LedgerUnavailable",
    "Line",
    "Merchant",
    "MessageStatus",
    "NoAnswer",
    "NotFound",
    "Options",
    "Outcome",
    "Outgoing",
    "Provider",
    "ProviderSettings",
    "RateLimited",
    "Reference",
    "Refusal",
    "Rejected",
    "SendLedger",
    "SendLedgerError",
    "SettingsError",
    "Settlement",
    "Shipment",
    "Sms",
    "SmsContent",
    "Suppression",
    "SuppressionStands",
    "Temporary",
    "TooLate",
    "TooManyRequests",
    "Unknown",
    "Webhook",
    "WebhookRefused",
    "WrongDatabase",
]

# These bring in the heavy libraries, which `sendledger --help` should not wait for.
_LAZY = {
    "SendLedger": "app",
    "Address": "core.address",
    "Enqueued": "ledger.messages.intake",
    "EventPage": "events.feed",
    "MessageStatus": "ledger.messages.statuses",
    "Suppression": "admin.own_suppressions",
    "Options": "delivery.options",
    **dict.fromkeys(("Attachment", "Email", "Sms"), "core.message"),
    **dict.fromkeys(("EmailContent", "Outgoing", "Reference", "SmsContent"), "core.message"),
    **dict.fromkeys(("Provider", "ProviderSettings"), "providers.base"),
    **dict.fromkeys(("Line", "Merchant", "Settlement", "Shipment"), "receipts.settlement"),
}

if not TYPE_CHECKING:  # Hidden from type checkers, which would otherwise accept any name.

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'sendledger' has no attribute {name!r}")
        return getattr(import_module(f"sendledger.{_LAZY[name]}"), name)
