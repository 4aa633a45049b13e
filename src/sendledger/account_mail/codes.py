"""Exchanging a code for a token, and counting the wrong ones."""

import base64
import hmac
import secrets
import unicodedata
from dataclasses import replace

from sendledger.account_mail.accounts import normalized
from sendledger.account_mail.flow import Flow
from sendledger.core.setting_types import MAX_DURATION
from sendledger.ledger import resets
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.resets import Token
from sendledger.ledger.shared import rate_limits

#: NIST's limit on failures in a row. After that many, only a link works for the account.
MAX_CODE_FAILURES = 100
#: Unicode's categories of spaces, dashes, and the invisible marks that come with a pasted code.
_IGNORED = {"Zs", "Zl", "Zp", "Cc", "Cf", "Pd"}


def digits(typed: str) -> str:
    kept = (each for each in typed[:100] if unicodedata.category(each) not in _IGNORED)
    return "".join(str(unicodedata.decimal(each, each)) for each in kept)


def counters(flow: Flow, who: str) -> tuple[str, str]:
    """The public flows share their counts, so more flows give no more guesses.

    A change of address counts apart: its code goes where the asker likes, so getting that one
    right must not clear the count of guesses at the others.
    """
    who = who if flow.purpose.is_public else f"{flow.purpose.name} {who}"
    return f"code tries {who}", f"code failures {who}"


def exchange(
    tx: Transaction, flow: Flow, address: str, code: str, repeat_key: str | None
) -> str | None:
    typed, address_digests = digits(code), flow.address_digests(address)
    codes = resets.open_codes(tx, flow.purpose.name, address_digests)
    # The try is counted before it is judged, and for an unknown address as well.
    names = counters(
        flow, f"user {codes[-1].user_id}" if codes else f"address {address_digests[0]}"
    )
    locked = rate_limits.take(tx, names[0], *flow.settings.code_tries)
    keep_for = MAX_DURATION if codes else flow.settings.code_tries.seconds
    locked += rate_limits.take(tx, names[1], MAX_CODE_FAILURES, keep_for, 0 if locked else 1)
    right = None
    own: list[Token | None] = [c for c in codes if c.user_id == codes[-1].user_id]
    for each in own or [None]:
        digests = flow.code_digests(each.request_id if each else "", typed)
        if sum(hmac.compare_digest(d, each.digest if each else "") for d in digests):
            right = each
    repeatable = _derived(flow, address, typed, repeat_key) if repeat_key else []
    if right and not locked:
        resets.lock_account(tx, right.user_id)
        if resets.consume(tx, right.digest):
            rate_limits.clear(tx, *names)
            token = repeatable[0] if repeatable else secrets.token_urlsafe(32)
            expires_at = tx.now + flow.settings.code_lifetime
            digest = flow.token_digest(token)
            resets.add_token(
                tx, replace(right, digest=digest, is_code=False, expires_at=expires_at)
            )
            return token
    for token in repeatable:
        if resets.open_token(tx, flow.purpose.name, flow.token_digest(token)):
            rate_limits.clear(tx, *names)
            return token
    return None


def _derived(flow: Flow, address: str, code: str, repeat_key: str) -> list[str]:
    """The token that this exchange gives, under each key. A repeat works it out again."""
    given = ascii((flow.purpose.name, normalized(address), code, repeat_key)).encode()
    return [
        base64.urlsafe_b64encode(bytes.fromhex(each)).decode().rstrip("=")
        for each in flow.context.keyring.digests("exchange", given)
    ]
