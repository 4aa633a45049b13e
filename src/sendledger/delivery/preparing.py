"""Turning a caller's message into what the ledger stores: checked, routed, frozen and sealed."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from sendledger.content.clipping import clipped_size
from sendledger.content.stored import pack
from sendledger.core import flow_keys, tracing
from sendledger.core.address import Address, parse_address
from sendledger.core.blame import digest
from sendledger.core.errors import InvalidMessage, TooLarge
from sendledger.core.file_types import type_on_this_host
from sendledger.core.labels import MAX_NAME
from sendledger.core.message import (
    Channel,
    Content,
    Email,
    EmailContent,
    Sms,
    SmsContent,
    check_key,
    message_id,
)
from sendledger.core.setting_types import parse_duration
from sendledger.core.tags import pack_metadata, pack_tags
from sendledger.core.validation import check_addressed, encoded_size, freeze, freeze_sms
from sendledger.delivery.context import DeliveryContext
from sendledger.delivery.options import Options, check_options
from sendledger.ledger.messages.intake import NewMessage
from sendledger.logs import log
from sendledger.providers.base import MEGABYTE, AnyProvider

_SHOWN_LENGTH = 300

Keyed = (
    Mapping[str, Email | Sms] | Iterable[tuple[str, Email | Sms] | tuple[str, Email | Sms, Options]]
)


@dataclass(frozen=True, slots=True)
class Preparer:
    context: DeliveryContext
    options: Options

    def __post_init__(self) -> None:
        check_options(self.options)

    def prepare(self, message: Email | Sms | EmailContent, key: str, *earlier: bytes) -> NewMessage:
        """Prepare an application's message.

        With a template, a repeated key is compared by the input, so the template may be edited in
        between. `earlier` is that input as an earlier release compared it.
        """
        if isinstance(message, EmailContent):  # From SMTP. It is compared by `earlier` alone.
            new = self.prepare_content(message, key, *earlier)
        elif message.template is None:
            _check_finished(message)
            new = self._prepare(message, key, None)
        else:
            from sendledger.delivery.templating import render  # Loads Jinja and Babel.

            sealed = self.options.get("sealed", False)
            message, given = render(message, self.context.templates, sealed=sealed)
            new = self._prepare(message, key, given, *(each for each in earlier if each != given))
        _warn_if_clipped(message, new)
        if flow_keys.is_reserved(key):
            new.repeat_only = True
        elif flow_keys.is_shared(key):
            _mark(new, flow_keys.BY_APPLICATION, yields_to=flow_keys.BY_FLOW)
        return new

    def prepare_many(self, messages: Keyed) -> list[NewMessage]:
        new = []
        for key, message, *own in messages.items() if isinstance(messages, Mapping) else messages:
            try:
                preparer = replace(self, options=self.options | own[0]) if own else self
                new.append(preparer.prepare(message, key))
            except InvalidMessage as error:
                raise type(error)(f"Nothing was enqueued. Key {key!r:.100}: {error}") from None
        return new

    def prepare_own(
        self, message: Email | Sms, key: str, given: bytes | None = None, *, once: bool = True
    ) -> NewMessage:
        """Prepare a message of one of our own flows, such as a receipt or a reset.

        `once` says that the flow never uses one key for two inputs. Other input under that key must
        then be an application's, even if its fingerprint was stored without a prefix.
        """
        new = self._prepare(message, key, given)
        _warn_if_clipped(message, new)
        _mark(new, flow_keys.BY_FLOW, yields_to="" if once else flow_keys.BY_APPLICATION)
        return new

    def _prepare(
        self, message: Email | Sms, key: str, given: bytes | None, *also: bytes
    ) -> NewMessage:
        if isinstance(message, Sms):
            sms = freeze_sms(message, self.context.phone_region)
            return self.prepare_content(sms, key, given or pack(sms), *also)
        content = freeze(message, self.context.sender)
        check_addressed(content)
        if given is not None:
            return self.prepare_content(content, key, given, *also)
        # Leave the default sender out, so that changing the `sender` setting causes no conflict.
        compared = content if message.sender else content._replace(sender=Address(""))
        earlier = _in_first_release(message, compared)
        forms = (compared,) if earlier == compared else (compared, earlier)
        return self.prepare_content(content, key, *map(pack, forms))

    def prepare_content(
        self, content: Content, key: str, *given: bytes, lacks_to: bool = False
    ) -> NewMessage:
        """The first of `given` is stored as the fingerprint. Any of them matches a stored one.

        `lacks_to` is for a dead letter, which gets its address from a redrive.
        """
        check_key(key)
        context, options = self.context, self.options
        lane, sealed = options.get("lane", "normal"), options.get("sealed", False)
        channel: Channel = "email" if isinstance(content, EmailContent) else "sms"
        provider = self.provider_for(channel)
        outgoing = divert(content, context.redirect_to)
        if isinstance(outgoing, EmailContent):
            outgoing = outgoing._replace(add_headers=True)
        checked = outgoing
        if lacks_to and isinstance(outgoing, EmailContent):
            checked = outgoing._replace(to=(outgoing.sender,))
        size = check_carried(provider, checked, sealed)
        data, sealed_with = pack(outgoing), None
        given = given or (pack(content),)
        fingerprints = list(map(fingerprint, given))
        if sealed:  # A plain digest would let a short code be guessed from the database.
            sealed_with, data = context.keyring.seal(data)
            fingerprints = [
                each for form in given for each in context.keyring.digests("fingerprint", form)
            ]
        addresses = content.recipients
        sender = content.sender.email if isinstance(content, EmailContent) else content.sender
        return NewMessage(
            id=message_id(context.database.open(), key),
            key=key,
            fingerprints=fingerprints,
            recipient=", ".join(addresses),
            addresses=list(dict.fromkeys(address.lower() for address in addresses)),
            # A name is part of the content, which is secret if it is sealed.
            names={} if sealed or context.redirect_to else _display_names(content),
            subject="" if sealed else getattr(content, "subject", "")[:_SHOWN_LENGTH],
            size=size,
            data=data,
            provider=provider.name,
            named_provider=options.get("provider") or "",
            traceparent=tracing.valid(options.get("traceparent")) or tracing.current(),
            channel=channel,
            lane=lane,
            sealed_with=sealed_with,
            sender_digest=digest(sender) if sender else None,
            on_unknown=options.get("on_unknown"),
            max_attempts=options.get("max_attempts"),
            tags=pack_tags(options.get("tags")),
            metadata=pack_metadata(options.get("metadata")),
            **self._times(),
        )

    def provider_for(self, channel: Channel) -> AnyProvider:
        context, named = self.context, self.options.get("provider")
        if named and not context.stand_ins:
            return context.provider(named)
        return context.route(self.options.get("lane", "normal"), channel)

    def _times(self) -> dict[str, Any]:
        send_at, expiry = self.options.get("send_at"), self.options.get("expiry")
        times = {
            "send_at": send_at and send_at.timestamp(),
            "lifetime": self.context.settings.expiry,
        }
        if isinstance(expiry, datetime):
            return times | {"expires_at": expiry.timestamp(), "lifetime": 0}
        return times if expiry is None else times | {"lifetime": parse_duration(expiry)}


def _check_finished(message: Email | Sms) -> None:
    for name in ("data", "language", "locale"):
        if getattr(message, name) is not None:
            raise InvalidMessage(f"`{name}` is for a template. Name one in `template`.")


def _display_names(content: Content) -> dict[str, str]:
    everyone = (*content.bcc, *content.cc, *content.to) if isinstance(content, EmailContent) else ()
    return {each.email.lower(): each.name[:MAX_NAME] for each in everyone if each.name}


def _warn_if_clipped(message: Email | Sms | EmailContent, new: NewMessage) -> None:
    if not isinstance(message, Sms) and (size := clipped_size(message.html)):
        log.warning("gmail_will_clip", id=new.id, html_bytes=size)


def _mark(new: NewMessage, side: str, *, yields_to: str) -> None:
    """Prefix the fingerprints with who enqueued. Earlier releases' bare ones still match."""
    new.fingerprints = [*(side + each for each in new.fingerprints), *new.fingerprints]
    new.yields_to = yields_to


def fingerprint(given: bytes) -> str:
    return hashlib.sha256(given).hexdigest()[:32]


def _in_first_release(email: Email, content: EmailContent) -> EmailContent:
    """Return the content as the first release froze it, so that keys from then still match.

    That release took file types from the host's table, and left out a Message-ID from Django.
    """
    if not (content.attachments or content.headers):
        return content
    files = (
        file if given.content_type else replace(file, content_type=type_on_this_host(file.filename))
        for given, file in zip(email.attachments, content.attachments, strict=True)
    )
    headers = dict(content.headers)
    if headers.get("Message-ID") == headers.get("X-Original-Message-ID"):
        headers.pop("Message-ID", None)
    return content._replace(attachments=tuple(files), headers=tuple(headers.items()))


def divert(content: Content, redirect_to: str | None) -> Content:
    """Readdress the message to `redirect_to`, for staging. Diverting twice changes nothing."""
    if not redirect_to:
        return content
    if isinstance(content, SmsContent):
        raise InvalidMessage("An SMS cannot be diverted to `redirect_to`, so it is not sent.")
    target = parse_address(redirect_to).email
    if content.recipients in ([target], []):
        return content
    meant_for = ", ".join(content.recipients).replace("@", " at ")[:_SHOWN_LENGTH]
    return content._replace(to=(Address(target, f"For {meant_for}"),), cc=(), bcc=())


def check_size(provider: AnyProvider, content: Content) -> int:
    """Returns the size on the wire."""
    size, limit = encoded_size(content), provider.settings.max_size
    if size > limit:
        raise TooLarge(
            f"The message is too large: {size / MEGABYTE:.2f} MB once encoded, and the limit "
            f"(`max_size`) of provider {provider.name!r} is {limit / MEGABYTE:g} MB. "
            "Make the attachments smaller, or send a link."
        )
    return size


def check_carried(provider: AnyProvider, content: Content, sealed: bool) -> int:
    """Refuse what the provider could not carry whole. Returns the size on the wire."""
    if isinstance(content, SmsContent) != (provider.channel == "sms"):
        raise InvalidMessage(f"Provider {provider.name!r} sends only {provider.channel}.")
    if isinstance(content, EmailContent) and content.raw and not provider.takes_mime:
        if lost := content.raw.untranslatable:
            raise InvalidMessage(
                f"Provider {provider.name!r} takes no MIME, so it cannot carry {lost}. "
                "Change the mail, or send it through an `smtp`, `ses` or `mailgun` provider."
            )
        size = check_size(provider, content._replace(raw=None))
    else:
        size = check_size(provider, content)
    if sealed and not provider.takes_sealed:
        raise InvalidMessage(
            f"Provider {provider.name!r} would leave this message's secret readable. "
            "Sealed mail goes to the mailbox only in development, when no provider is configured."
        )
    if (
        isinstance(content, EmailContent)
        and content.alternatives
        and not provider.takes_alternatives
    ):
        raise InvalidMessage(
            f"Provider {provider.name!r} cannot carry a {content.alternatives[0][0]} alternative. "
            "Send it as an attachment, or through an `smtp` or `ses` provider."
        )
    provider.check(content)
    return size
