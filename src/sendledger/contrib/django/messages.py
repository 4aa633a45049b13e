"""Django's `EmailMessage` as an `Email`, with its key, lane and sealing.

Those three come from the message's headers, or from finding that it holds a secret.
"""

import hashlib
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from email.message import Message
from typing import Any

from django.conf import global_settings
from django.core.mail import EmailMessage
from django.utils.functional import Promise

from sendledger.content.parts import (
    attachment_of,
    content_type_of,
    decoded,
    file_name,
    mail_bytes,
    split_addresses,
)
from sendledger.core.address import LocalAddress, search_form
from sendledger.core.errors import InvalidMessage
from sendledger.core.message import Attachment, Email
from sendledger.core.setting_types import DAY
from sendledger.core.validation import MAX_HEADER_LENGTH, MESSAGE_ID
from sendledger.delivery.handling import is_ours, read_headers
from sendledger.delivery.options import Options
from sendledger.settings import DjangoSettings

# What Django falls back on when a project sets no sender. No provider would take these.
PLACEHOLDERS = (global_settings.DEFAULT_FROM_EMAIL, global_settings.SERVER_EMAIL)
_NOT_PASSED_ON = {"from", "to", "cc", "bcc", "reply-to", "date", "message-id", "mime-version"}
# Django's token: the time in base 36, a hyphen, and a digest.
_TOKEN = re.compile(rb"-(?<=([0-9a-z]{6})-)[0-9a-f]{20}")
_TOKEN_EPOCH = datetime(2001, 1, 1, tzinfo=UTC).timestamp()


def to_email(message: EmailMessage) -> Email:
    given = {str(name): str(value) for name, value in message.extra_headers.items()}
    named = {name.lower(): value for name, value in given.items()}
    headers = {name: value for name, value in given.items() if name.lower() not in _NOT_PASSED_ON}
    if "message-id" in named:  # Django takes any text here, and some servers replace the header.
        headers["X-Original-Message-ID"] = named["message-id"]
        if MESSAGE_ID.fullmatch(named["message-id"].strip()):
            headers["Message-ID"] = named["message-id"]
    sender = decoded(named.get("from") or message.from_email)
    to, hidden_to = _shown(message.to, named.get("to"))
    cc, hidden_cc = _shown(message.cc, named.get("cc"))
    bodies = _bodies(message)
    text, html = bodies.pop("text/plain", None), bodies.pop("text/html", None)
    return Email(
        sender=None if sender in PLACEHOLDERS else sender,
        to=to,
        cc=cc,
        bcc=[*_addresses(message.bcc), *hidden_to, *hidden_cc],
        reply_to=split_addresses(named["reply-to"])
        if "reply-to" in named
        else _addresses(message.reply_to),
        subject=str(message.subject),
        text=text if text or html else "\n",  # Django allows an empty body.
        html=html,
        alternatives=bodies,
        headers=headers,
        attachments=[file for each in message.attachments for file in _attachments(each)],
    )


def as_report(email: Email) -> Email:
    """An error report quotes whatever went wrong, so mend what would have it refused."""
    subject, text, html = (
        (each or "").encode(errors="backslashreplace").decode()
        for each in (email.subject, email.text, email.html)
    )
    return replace(email, subject=subject[:MAX_HEADER_LENGTH], text=text, html=html or None)


def _addresses(given: Iterable[object]) -> list[str]:
    """Django's ADMINS are often at `localhost`, which the host's own mail server delivers."""
    texts = (decoded(each) for each in given if each)
    return [LocalAddress(each) if LocalAddress.FORM.fullmatch(each) else each for each in texts]


def _shown(given: Iterable[object], header: str | None) -> tuple[list[str], list[str]]:
    """Split recipients into shown and hidden. In Django a header never changes who gets mail."""
    addresses = _addresses(given)
    if header is None:
        return addresses, []
    listed = {search_form(each): each for each in split_addresses(header)}
    shown = [listed[form] for form in map(search_form, addresses) if form in listed]
    return shown, [each for each in addresses if search_form(each) not in listed]


def _bodies(message: EmailMessage) -> dict[str, str]:
    versions = [(message.body, f"text/{message.content_subtype}")] if message.body else []
    bodies: dict[str, str] = {}
    for content, mimetype in (*versions, *getattr(message, "alternatives", ())):
        part = Message()
        part["Content-Type"] = str(mimetype)
        kind = part.get_content_type()
        if kind not in ("text/plain", "text/html"):
            kind = content_type_of(part, without="charset")
        try:
            charset = part.get_content_charset("utf-8")
            text = content.decode(charset) if isinstance(content, bytes) else str(content)
        except (UnicodeDecodeError, LookupError):
            raise InvalidMessage(f"The {kind} alternative is not text. Attach it.") from None
        if bodies.setdefault(kind, text) != text:
            raise InvalidMessage(f"The message has two {kind} bodies. Attach one of them instead.")
    return bodies


def _attachments(given: Any) -> Iterator[Attachment]:
    if not isinstance(given, Message):
        yield _from_tuple(*given)
    elif given.get_content_maintype() == "multipart":
        for part in given.get_payload():
            yield from _attachments(part)
    else:
        yield attachment_of(given)


def _from_tuple(filename: object, content: object, mimetype: str | None = None) -> Attachment:
    kind = mimetype or ""
    if kind.startswith("text/") and "charset" not in kind.lower():
        kind += "; charset=utf-8"
    return Attachment(file_name(filename, kind), _as_bytes(content), kind)


def _as_bytes(content: object) -> bytes:
    if isinstance(content, EmailMessage):
        content = content.message()
    if isinstance(content, Message):
        return mail_bytes(content)
    if isinstance(content, bytes | bytearray | memoryview):
        return bytes(content)
    if isinstance(content, str | Promise):
        return str(content).encode()
    raise InvalidMessage(f"An attachment must be bytes or text, not {type(content).__name__}.")


def read_handling(
    email: Email, rules: DjangoSettings, callers: list[str]
) -> tuple[Email, str, Options]:
    """The email without our headers, its key, and its options."""
    given, options = read_headers(email.headers.items())
    headers = {name: value for name, value in email.headers.items() if not is_ours(name)}
    key = f"django:{uuid.uuid4().hex}" if given is None else given
    if _has_token(key):  # Keys are stored readable.
        key = f"django:{hashlib.sha256(key.encode()).hexdigest()}"
    is_reset = any(map(_has_token, _parts(email))) or _is_listed(email, rules, callers)
    options.setdefault("lane", "urgent" if is_reset else "normal")
    options["sealed"] = is_reset or options.get("sealed", False)
    return replace(email, headers=headers), key, options


def _is_listed(email: Email, rules: DjangoSettings, callers: list[str]) -> bool:
    modules = tuple(f"{name}." for name in rules.seal_mail_from)
    texts = (email.subject or "", email.text or "", email.html or "")
    return any(f"{each}.".startswith(modules) for each in callers) or any(
        pattern.search(text) for pattern in rules.seal_mail_matching for text in texts
    )


def _parts(email: Email) -> list[str | bytes]:
    texts = (email.subject or "", email.text or "", email.html or "")
    files = (each.content for each in email.attachments)
    return [*texts, *email.headers.values(), *email.alternatives.values(), *files]


def _has_token(part: str | bytes) -> bool:
    """Look for a token whose time is near, or any file name with a digest in it would count."""
    data = part.encode(errors="replace") if isinstance(part, str) else part
    now = time.time() - _TOKEN_EPOCH
    return any(abs(now - int(found[1], 36)) < 365 * DAY for found in _TOKEN.finditer(data))
