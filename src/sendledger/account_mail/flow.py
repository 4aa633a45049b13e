"""What the parts of a flow share: its settings, its digests and its mails."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import UUID

from sendledger.account_mail.accounts import Directory, normalized
from sendledger.account_mail.purposes import INVITATION, PURPOSES, RESET, UNDO, Purpose
from sendledger.account_mail.settings import AccountMailSettings, MailSettings, ResetSettings
from sendledger.core.account import Grant
from sendledger.core.address import search_form
from sendledger.core.flow_keys import ACCOUNT_PREFIX, RESET_PREFIX
from sendledger.core.message import Email, Sms
from sendledger.core.setting_types import Limit
from sendledger.delivery.context import DeliveryContext
from sendledger.delivery.options import Options
from sendledger.delivery.preparing import Preparer
from sendledger.ledger.messages.intake import NewMessage
from sendledger.ledger.resets import Token, scoped


@dataclass(frozen=True)
class Flow:
    context: DeliveryContext
    purpose: Purpose
    #: `[reset]` has every key. Those that this flow's table lacks are at their defaults.
    settings: ResetSettings
    directory: Directory
    mails_per_address: Limit
    undo: "Flow | None" = None

    def address_digests(self, address: str) -> list[str]:
        return self.context.keyring.digests("address", normalized(address).encode(errors="replace"))

    def token_digest(self, token: str) -> str:
        """A token has 256 random bits, so its digest needs no key and survives a change of keys.

        The first release takes any digest that it finds for a reset's. So the purpose goes in front
        of the hash: inside it, the token's holder could type the purpose along with the token.
        """
        digest = hashlib.sha256(token.encode(errors="replace")).hexdigest()
        return scoped(self.purpose.name, digest)

    def code_digests(self, request_id: str, code: str) -> list[str]:
        """These use a secret key, since a plain digest of a few digits is easy to reverse."""
        given = f"{request_id}:{code}".encode(errors="replace")
        digests = self.context.keyring.digests("code", given)
        return [scoped(self.purpose.name, each) for each in digests]

    def invitees(self, address: str) -> list[str]:
        """What stands for the account's id in an invitation, under each key."""
        return [f"invited {each}" for each in self.address_digests(search_form(address))]

    def mail_counter(self, address: str) -> str:
        return f"account mail {self.address_digests(search_form(address))[0]}"

    def seal(self, details: Mapping[str, object]) -> bytes:
        return self.context.keyring.seal(json.dumps(details).encode())[1]

    def unseal(self, sealed: bytes | None) -> dict[str, Any]:
        return json.loads(self.context.keyring.unseal(sealed)) if sealed else {}

    def token(self, grant: Grant, **columns: Any) -> Token:
        id = grant.user_id
        details = {"new_email": grant.new_email, "data": grant.data, "language": grant.language}
        if self.purpose is UNDO:  # No look-up will give the id in its own type.
            kind = "uuid" if isinstance(id, UUID) else "user_id"
            details[kind] = id if isinstance(id, int) else str(id)  # type: ignore[assignment]
        return Token(
            purpose=self.purpose.name,
            user_id=self.owner(grant),
            address_digest=self.address_digests(grant.email)[0],
            sealed_address=self.context.keyring.seal(grant.email.encode())[1],
            sealed_details=self.seal(details),
            **columns,
        )

    def grant(self, token: Token) -> Grant:
        """What `token` sealed. A purpose that looks the account up adds the id."""
        details = self.unseal(token.sealed_details)
        id = UUID(details.pop("uuid")) if "uuid" in details else details.pop("user_id", None)
        return Grant(
            id, self.context.keyring.unseal(token.sealed_address or b"").decode(), **details
        )

    def owner(self, grant: Grant) -> str:
        return self.invitees(grant.email)[0] if self.purpose is INVITATION else str(grant.user_id)

    def lifetime(self, method: str) -> float:
        return self.settings.lifetime if method == "link" else self.settings.code_lifetime

    def carrying(self, secret: str, method: str, grant: Grant) -> Email:
        """The mail with a token or code. It goes to a stored address, never to a typed one."""
        to = grant.email if self.purpose is UNDO else grant.new_email or grant.email
        link = self.settings.link.replace("{token}", secret)
        return self.email(
            self.purpose.template.format(method),
            to,
            **({"link": link} if method == "link" else {"code": secret}),
            minutes=math.ceil(self.lifetime(method) / 60),
            email=grant.email,
            new_email=grant.new_email,
            data=grant.data,
            language=grant.language,
        )

    def email(self, template: str, to: str, **context: Any) -> Email:
        settings = self.settings
        language = context.pop("language", None) or settings.language
        context = {"name": settings.name, "contact": settings.contact, "email": to, **context}
        found = self.context.templates.get(template, language=language)
        words = {"language": found.words.language, "direction": found.words.direction}
        rendered = found.render(context | words)
        return Email(
            to=to,
            subject=rendered.subject,
            text=rendered.text,
            html=rendered.html,
            attachments=rendered.attachments,
            sender=settings.sender,
            reply_to=settings.reply_to or (),
        )

    def sealed(self, message: Email | Sms, request_id: str, expires_at: float) -> NewMessage:
        options: Options = {
            "lane": "urgent",
            "sealed": True,
            "expiry": datetime.fromtimestamp(expires_at, UTC),
            "on_unknown": self.settings.on_unknown,
        }
        return Preparer(self.context, options).prepare_own(message, self._key(request_id))

    def notice(self, to: str, request_id: str, language: str | None = None) -> NewMessage | None:
        if not self.purpose.notice:
            return None
        email = self.email(self.purpose.notice, to, language=language)
        key = f"{self._key(request_id)}/changed"
        return Preparer(self.context, {"lane": "urgent"}).prepare_own(email, key, b"changed")

    def _key(self, request_id: str) -> str:
        if self.purpose is RESET:
            return RESET_PREFIX + request_id
        return f"{ACCOUNT_PREFIX}{self.purpose.name}/{request_id}"


def flows(
    context: DeliveryContext,
    tables: Mapping[str, MailSettings],
    shared: AccountMailSettings,
    folder: Path,
) -> dict[str, Flow]:
    """The flows that are on, by their purposes' names."""

    def flow(purpose: Purpose) -> Flow:
        keys = {"accounts": None, **dict(tables[purpose.table])}
        undo = flow(UNDO) if "undo_link" in keys and purpose is not UNDO else None
        if purpose is UNDO:
            keys |= {"link": keys["undo_link"], "lifetime": keys["undo_lifetime"]}
            keys |= {"methods": ("link",)}
        settings = ResetSettings.model_construct(**keys)  # type: ignore[arg-type]
        directory = Directory(settings, folder, purpose.table)
        return Flow(context, purpose, settings, directory, shared.mails_per_address, undo)

    return {name: flow(each) for name, each in PURPOSES.items() if each.table in tables}
