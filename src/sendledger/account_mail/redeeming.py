"""Checking a token and using it up, with what that voids and the mail that follows."""

import asyncio
import secrets
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from cryptography.fernet import InvalidToken as CannotUnseal

from sendledger.account_mail import codes
from sendledger.account_mail.accounts import normalized
from sendledger.account_mail.flow import Flow
from sendledger.account_mail.purposes import INVITATION, UNDO
from sendledger.core.account import Grant
from sendledger.core.errors import InvalidAddress, InvalidToken
from sendledger.delivery.cancelling import cancel_mail
from sendledger.ledger import resets
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages import intake
from sendledger.ledger.resets import Token
from sendledger.ledger.shared import rate_limits
from sendledger.logs import log


async def validate(flow: Flow, token: str) -> tuple[Token, Grant]:
    """Return an open token and its grant, if the account is still as it was."""
    found = await asyncio.to_thread(_read, flow, flow.token_digest(token.strip()))
    try:
        grant = flow.grant(found)
    except CannotUnseal:  # Its key was withdrawn.
        raise InvalidToken from None
    if not flow.purpose.looks_up:
        return found, grant
    address = normalized(grant.email)
    match await flow.directory.find(address):
        case [account] if (str(account.id), normalized(account.email)) == (found.user_id, address):
            taken = await flow.directory.is_taken(grant.new_email, account)
            if not (taken or flow.purpose.refusal(account)):
                return found, replace(grant, user_id=account.id, email=account.email)
    log.info("token_refused", request_id=found.request_id, reason="account_changed")
    raise InvalidToken


def _read(flow: Flow, digest: str) -> Token:
    with flow.context.database.read() as tx:
        found = resets.open_token(tx, flow.purpose.name, digest)
    if found is None:
        log.info("token_refused", reason="not_open")
        raise InvalidToken
    return found


def redemption(flow: Flow, token: Token, grant: Grant) -> Callable[[Transaction], None]:
    """Render the mail that follows, and return the work that is left for the transaction."""
    notice = flow.notice(grant.email, token.request_id, grant.language)
    offer_undo = _undo(flow.undo, grant) if flow.undo else None

    def redeem(tx: Transaction) -> None:
        # Counters before the account, as in `exchange`: the other order can deadlock with it.
        rate_limits.clear(tx, *codes.counters(flow, f"user {token.user_id}"))
        resets.lock_account(tx, token.user_id)
        if not resets.consume(tx, token.digest):
            raise InvalidToken
        for purpose in flow.purpose.voids:
            owners = flow.invitees(grant.email) if purpose == INVITATION.name else [token.user_id]
            void(tx, flow, owners, [purpose], token.request_id if purpose == UNDO.name else None)
        cancel_mail(tx, flow.context, [token.message_id])
        if flow.purpose.is_public:
            rate_limits.clear(tx, flow.mail_counter(grant.email))
        if notice:
            intake.add(tx, [notice])
        if offer_undo:
            with suppress(InvalidAddress):  # That the old address is none may be why it changed.
                offer_undo(tx)
        log.info("token_redeemed", request_id=token.request_id, purpose=token.purpose)

    return redeem


def _undo(flow: Flow, grant: Grant) -> Callable[[Transaction], None]:
    """No limit applies to this mail, or a thief could use the limit up first."""
    id, secret = uuid.uuid4().hex, secrets.token_urlsafe(32)
    email = flow.carrying(secret, "link", grant)

    def offer(tx: Transaction) -> None:
        expires_at = tx.now + flow.settings.lifetime
        intake.add(tx, [new := flow.sealed(email, id, expires_at)])
        columns = {"request_id": id, "message_id": new.id, "expires_at": expires_at}
        token = flow.token(grant, digest=flow.token_digest(secret), is_code=False, **columns)
        resets.add_request(
            tx, id=id, purpose=token.purpose, method="link", address_digest=token.address_digest
        )
        resets.decide(tx, id, "queued", user_id=token.user_id, attempt=1, message_id=new.id)
        resets.add_token(tx, token)

    return offer


def void(
    tx: Transaction,
    flow: Flow,
    owners: Sequence[str],
    purposes: Sequence[str],
    after: str | None = None,
) -> int:
    """Void open tokens, their unsent mail and undecided requests. Returns how many tokens.

    With the id of a request as `after`, only the tokens of later requests are voided.
    """
    for owner in owners:
        resets.lock_account(tx, owner)
        for purpose in purposes:
            resets.revoke_requests(tx, owner, purpose, tx.now)
    message_ids = resets.void(tx, owners, purposes, after)
    cancel_mail(tx, flow.context, message_ids)
    return len(message_ids)
