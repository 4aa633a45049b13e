"""How a worker decides a request for account mail.

It looks the account up. Then it checks the limits and stores the token and the mail, all in one
commit.
"""

import asyncio
import math
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from cryptography.fernet import InvalidToken as CannotUnseal

from sendledger.account_mail.flow import Flow
from sendledger.account_mail.purposes import RESET, UNDO
from sendledger.account_mail.settings import SmsSettings
from sendledger.content.locales import check_locale
from sendledger.content.sealing import Keyring
from sendledger.core.account import Account, Grant
from sendledger.core.address import parse_number
from sendledger.core.errors import InvalidAddress, InvalidMessage, LedgerUnavailable
from sendledger.core.message import Email, Sms
from sendledger.core.setting_types import DAY
from sendledger.delivery.cancelling import cancel_mail
from sendledger.delivery.periodic import PeriodicTask
from sendledger.ledger import resets
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages import intake
from sendledger.ledger.resets import Request
from sendledger.ledger.shared import rate_limits, suppressions
from sendledger.logs import describe, log

AT_ONCE = 20
MAX_RETRY_WAIT = 60
#: Fraud uses ranges of numbers. A prefix is a number without this many of its last digits.
_RANGE_DIGITS = 4


def periodic_tasks(flows: Mapping[str, Flow]) -> list[PeriodicTask]:
    """Each flow has its own task, so that a heap of invitations does not hold a reset up."""
    asked = [flow for flow in flows.values() if flow.purpose is not UNDO]

    def tidy() -> None:
        with asked[0].context.database.write() as tx:
            resets.erase_expired(tx)
            resets.forget_idle_accounts(tx)
            rate_limits.forget_closed(tx)

    tasks = [
        PeriodicTask(f"decide {flow.purpose.name}s", 1, partial(_decide_due, flow), on_commit=True)
        for flow in asked
    ]
    return [*tasks, PeriodicTask.blocking("tidy resets", 60, tidy)] if tasks else []


async def _decide_due(flow: Flow) -> int:
    due = await asyncio.to_thread(_take, flow)
    await asyncio.gather(*(_serve(flow, request) for request in due))
    return len(due)


def _take(flow: Flow) -> list[Request]:
    context, settings = flow.context, flow.settings
    ours = (flow.purpose.name, context.keyring.key_ids, settings.lifetime)
    with context.database.read() as tx:  # Most commits are about something else.
        if not resets.any_due(tx, *ours):
            return []
    with context.database.write() as tx:
        return resets.take_due(
            tx, *ours, AT_ONCE, settings.look_up_timeout + context.settings.lease
        )


@dataclass(frozen=True, slots=True)
class _Found:
    """A request once it is unsealed and looked up."""

    accounts: Sequence[Account]
    details: dict[str, Any]
    is_taken: bool = False  # Another account has the new address.


async def _look_up(flow: Flow, request: Request) -> _Found | None:
    if not request.sealed_address or request.sealed_with not in flow.context.keyring.key_ids:
        return None
    address = flow.context.keyring.unseal(request.sealed_address).decode()
    details = flow.unseal(request.sealed_details)
    if not flow.purpose.looks_up:
        return _Found([Account(None, address)], details)
    accounts = await flow.directory.find(address) if _could_be_one(address) else []
    taken = bool(accounts) and await flow.directory.is_taken(details.get("new_email"), accounts[0])
    return _Found(accounts, details, taken)


async def _serve(flow: Flow, request: Request) -> None:
    try:
        await asyncio.to_thread(_decide, flow, request, await _look_up(flow, request))
    except LedgerUnavailable:
        raise
    except Exception as error:
        log.error("reset_postponed", request_id=request.id, error=describe(error))
        await asyncio.to_thread(_postpone, flow, request, describe(error))


def _could_be_one(address: str) -> bool:
    """Text that a database would refuse is no address, and must not count as a failed look-up."""
    return bool(address) and address.isprintable()


def _postpone(flow: Flow, request: Request, why: str) -> None:
    with flow.context.database.write() as tx:
        if tx.now < request.created_at + flow.settings.lifetime:
            resets.postpone(tx, request.id, min(2**request.failed_look_ups, MAX_RETRY_WAIT), why)
        elif resets.lock_undecided(tx, request.id):
            resets.decide(tx, request.id, "expired", detail=why)


def _decide(flow: Flow, request: Request, found: _Found | None) -> None:
    with flow.context.database.write() as tx:
        if not resets.lock_undecided(tx, request.id):
            return
        facts: dict[str, object] = {}
        if found is None or tx.now >= request.created_at + flow.settings.lifetime:
            decision = "expired"
        elif len(found.accounts) != 1:
            decision = "several_accounts" if found.accounts else "no_account"
        else:
            grant = _grant(flow, found.accounts[0], found.details)
            decision = _Decision(flow, tx, request, found, grant, facts).make()
        resets.decide(tx, request.id, decision, **facts)
    log.info(
        "reset_decided",
        request_id=request.id,
        purpose=request.purpose,
        decision=decision,
        message_id=facts.get("message_id"),
    )


def _grant(flow: Flow, account: Account, details: dict[str, Any]) -> Grant:
    language = details.get("language")
    with suppress(ValueError):  # An account's mistyped language must not cost it the mail.
        language = language or (account.language and check_locale(str(account.language)))
    language = language or flow.settings.language
    return Grant(
        account.id, account.email, details.get("new_email"), details.get("data", {}), language
    )


@dataclass(frozen=True, slots=True)
class _Decision:
    flow: Flow
    tx: Transaction
    request: Request
    found: _Found
    grant: Grant
    facts: dict[str, object]  # What the audit records. The methods fill it in.

    def make(self) -> str:
        flow, tx, owner = self.flow, self.tx, self.flow.owner(self.grant)
        resets.lock_account(tx, owner)
        revoked_at = resets.revoked_at(tx, owner, flow.purpose.name)
        if flow.purpose.name in RESET.revokes:  # The first release notes only the reset's time.
            revoked_at = max(revoked_at, resets.revoked_at(tx, owner, RESET.name))
        limited = self._limited(owner, revoked_at)
        if refusal := flow.purpose.refusal(self.found.accounts[0]):
            return refusal
        if revoked_at > self.request.created_at:
            return "revoked"
        if not flow.purpose.is_public:
            self._replace_earlier(owner, spare_same=bool(limited))
        if limited:
            return limited
        if self.request.method == "sms" and not self.found.accounts[0].phone:
            return "no_phone"
        try:
            return self._issue()
        except InvalidMessage as error:
            bad_address = isinstance(error, InvalidAddress)  # Its text quotes the address.
            self.facts["detail"] = self._bad_address() if bad_address else str(error)
            return "unsendable"

    def _bad_address(self) -> str:
        if self.request.method != "sms":
            return "The account's address is not valid."
        return "The account's number is not valid. Without a country code it needs `phone_region`."

    def _limited(self, owner: str, revoked_at: float) -> str | None:
        """A cooldown ends once the last mail is of no use, whether redeemed or revoked.

        The cap starts afresh only when the account's owner redeems a token: no stranger can.
        One link may follow a code in any case. It is the way out when codes are locked, and a
        stranger could otherwise spend the whole cap on codes.
        """
        tx, settings, purpose = self.tx, self.flow.settings, self.flow.purpose
        cap = settings.requests_per_account
        since = tx.now - max(cap.seconds, settings.cooldown)
        asked, mails = resets.recent(tx, owner, purpose.name, since)
        self.facts.update(user_id=owner, attempt=asked + 1, detail=None)
        if mails and purpose.is_public and self.request.method == "link":
            at, method = max(mails)
            if method != "link" and at < tx.now:  # Only a later link shows as the last mail.
                return None
        queued = [at for at, _ in mails]
        if settings.cooldown and any(
            at > max(tx.now - settings.cooldown, revoked_at) for at in queued
        ):
            return "suppressed_by_cooldown"
        since = tx.now - cap.seconds
        if purpose.is_public and len(queued) >= cap.amount:
            since = max(
                since, resets.redeemed_at(tx, owner, purpose.name, since - settings.lifetime)
            )
        return "suppressed_by_cap" if sum(at > since for at in queued) >= cap.amount else None

    def _replace_earlier(self, owner: str, *, spare_same: bool) -> None:
        """An outdated offer goes even if a limit stops the new one. A mere repeat then stays."""
        flow, tx, name = self.flow, self.tx, self.flow.purpose.name
        owners = [owner] if flow.purpose.looks_up else flow.invitees(self.grant.email)
        resets.revoke_requests(tx, owner, name, self.request.created_at)
        if spare_same:
            with suppress(CannotUnseal):
                earlier = map(flow.grant, resets.open_tokens(tx, name, owners))
                offer = (self.grant.new_email, self.grant.data)
                if all((each.new_email, each.data) == offer for each in earlier):
                    return
        cancel_mail(tx, flow.context, resets.void(tx, owners, [name]))

    def _issue(self) -> str:
        flow, tx, settings, request = self.flow, self.tx, self.flow.settings, self.request
        is_code, expires_at = request.method != "link", tx.now + flow.lifetime(request.method)
        secret = secrets.token_urlsafe(32)
        digest = flow.token_digest(secret)
        columns = {"is_code": is_code, "request_id": request.id, "expires_at": expires_at}
        if self.found.is_taken:
            # A token that nobody has, so that wrong codes and `revoke` count as they always do.
            resets.add_token(tx, flow.token(self.grant, digest=digest, message_id=None, **columns))
            return "address_taken"
        if is_code:
            secret = f"{secrets.randbelow(10**settings.code_digits):0{settings.code_digits}}"
            digest = flow.code_digests(request.id, secret)[0]
        message = self._message(secret)
        new = flow.sealed(message, request.id, expires_at)
        if refused := self._refusal(message, new.addresses[0]):
            return refused
        intake.add(tx, [new])  # This comes first, since it decides the message's id.
        resets.add_token(tx, flow.token(self.grant, digest=digest, message_id=new.id, **columns))
        self.facts["message_id"] = new.id
        return "queued"

    def _message(self, secret: str) -> Email | Sms:
        email = self.flow.carrying(secret, self.request.method, self.grant)
        if self.request.method != "sms":
            return email
        number = parse_number(self.found.accounts[0].phone or "", self.flow.context.phone_region)
        return Sms(to=number, text=(email.text or "").strip())

    def _refusal(self, message: Email | Sms, to: str) -> str | None:
        flow, tx = self.flow, self.tx
        if any(each.scope == "all" for each in suppressions.listing(tx, to)):
            return "address_suppressed"
        if isinstance(message, Sms):
            return _sms_refusal(tx, flow.settings.sms, flow.context.keyring, to, message.text)
        # Resets are left out, so that a flood of other mail cannot keep the owner from one.
        if flow.purpose is not RESET and rate_limits.take(
            tx, flow.mail_counter(to), *flow.mails_per_address
        ):
            return "suppressed_by_address_limit"
        return None


def _sms_refusal(
    tx: Transaction, settings: SmsSettings, keyring: Keyring, number: str, text: str
) -> str | None:
    """Return the decision that forbids this text. If none does, count the text and return None.

    These limits keep a public form from being used to run up a bill for texts.
    """
    import phonenumbers  # Slow to import, and only SMS needs it.

    country = phonenumbers.region_code_for_number(phonenumbers.parse(number))
    if country not in settings.countries:
        return "country_not_allowed"
    if settings.prices[country] > settings.max_price:
        return "price_too_high"
    for kind, part, limit in (
        ("number", number, settings.per_number),
        ("prefix", number[:-_RANGE_DIGITS], settings.per_prefix),
    ):
        if rate_limits.take(tx, f"sms {keyring.digests(kind, part.encode())[0]}", *limit):
            return f"suppressed_by_{kind}_limit"
    price = settings.prices[country] * _segments(text)
    return (
        "spend_exceeded"
        if rate_limits.take(tx, "sms spend", settings.daily_spend, DAY, price)
        else None
    )


def _segments(text: str) -> int:
    """Count a text's segments, erring high: any non-ASCII character means the wide encoding."""
    single, joined = (160, 153) if text.isascii() else (70, 67)
    return 1 if len(text) <= single else math.ceil(len(text) / joined)
