"""The types in the signatures of `SendLedger`. They are heavy, so `app.py` loads them on demand."""

from sendledger.account_mail.calls import AddressChanges, Invitations, PublicFlow, Resets
from sendledger.admin.own_suppressions import Suppressions
from sendledger.core.account import Grant
from sendledger.delivery.options import Options
from sendledger.delivery.preparing import Keyed
from sendledger.events.feed import EventPage
from sendledger.ledger.db.caller_transaction import AsyncWithin, Within
from sendledger.ledger.messages.intake import Enqueued
from sendledger.ledger.messages.statuses import MessageStatus
from sendledger.receipts.preparing import ReceiptEnqueuer
from sendledger.wiring import Wiring

__all__ = [
    "AddressChanges",
    "AsyncWithin",
    "Enqueued",
    "EventPage",
    "Grant",
    "Invitations",
    "Keyed",
    "MessageStatus",
    "Options",
    "PublicFlow",
    "ReceiptEnqueuer",
    "Resets",
    "Suppressions",
    "Wiring",
    "Within",
]
