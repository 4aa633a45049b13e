"""Making a run's messages of its rendered emails, or dead letters of those that cannot go.

This adds the packet, the unsubscribe link, the summary and a correction's prefix.
"""

import hashlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any

from sendledger.content.styles import inline_as_first_release
from sendledger.content.templates import Rendered
from sendledger.core.address import Address, parse_address, search_form
from sendledger.core.errors import InputError, InvalidAddress, InvalidMessage, TooLarge
from sendledger.core.message import Email, EmailContent
from sendledger.core.text import one_line
from sendledger.core.validation import MAX_ATTACHMENTS, freeze
from sendledger.delivery.preparing import Preparer, check_size
from sendledger.ledger.messages.intake import NewMessage
from sendledger.reports import ahead, unsubscribe
from sendledger.reports.attachments.names import unique
from sendledger.reports.attachments.packets import TOO_LARGE, Packets, Unsendable, lack_of
from sendledger.reports.corrected import corrected_prefix
from sendledger.reports.entry import Entry
from sendledger.reports.plan import Plan
from sendledger.reports.render import Renderer


@dataclass(frozen=True, slots=True, kw_only=True)
class _Incomplete(Email):
    """A mail that lacks its files. It may be shown, but is never stored."""

    lack: Unsendable


class Composer:
    def __init__(self, preparer: Preparer, plan: Plan) -> None:
        self._preparer, self._context = preparer, preparer.context
        self._plan, self._renderer = plan, Renderer(plan)
        self._packets = Packets(plan, preparer.context.database)
        self._ahead: ahead.Ahead | None = None

    @contextmanager
    def on_spare_cores(self, entries: int, processes: int | None) -> Iterator[None]:
        """For a caller that is about to ask for `plain` of that many entries, in order."""
        processes = ahead.spare_cores(self._plan) if processes is None else processes
        if not processes or entries < ahead.MIN_ENTRIES:
            yield
            return
        make_template = self._renderer.make_template
        self._ahead = ahead.Ahead(self._plan, make_template, self._plain_context, processes)
        with closing(self._ahead):
            yield

    def plain(self, entry: Entry) -> tuple[Email, bytes]:
        """The mail without summary or correction, and a digest of what it says."""
        ready = self._ahead.take(entry) if self._ahead else None
        link, rendered = ready or (self._link(entry), None)
        email = self._render(entry, link, None, False, rendered)
        return email, _said(email, link)

    def said_in_first_release(self, entry: Entry) -> bytes:
        """The digest that the first release gave this mail, which a correction must match."""
        link = self._link(entry)
        extra = {"unsubscribe_url": link}
        email = self._renderer.render(entry, extra, inline_as_first_release)
        return _said(self._with_packet(entry, email), link)

    def in_full(self, entry: Entry, summary: str | None, correction: bool) -> Email:
        email = self._render(entry, self._link(entry), summary, correction)
        return replace(email, subject=f"{self.prefix} {email.subject}") if correction else email

    @property
    def prefix(self) -> str:
        """What a correction's subject begins with."""
        return self._plan.pinned.get("corrected_prefix") or corrected_prefix(self._plan.locale)

    def message(self, key: str, entry: Entry, email: Email, said: bytes) -> NewMessage:
        """A bad address makes one dead letter, with its content ready for a redrive."""
        try:
            message = self._prepared(key, entry, email, said)
        except InvalidMessage as error:
            raise InputError(f"{entry.origin}: {error}") from None
        message.origin = entry.origin
        return message

    def problem(self, entry: Entry, email: Email) -> str | None:
        """Why this mail would be a dead letter. Unlike `message`, it leaves the ledger alone."""
        if isinstance(email, _Incomplete):
            return email.lack.detail
        try:
            content = freeze(replace(email, to=(), cc=(), bcc=()), self._sender)
            check_size(self._preparer.provider_for("email"), content)
            _address(entry)
        except (TooLarge, InvalidAddress) as error:
            return str(error)
        return None

    def _with_packet(self, entry: Entry, email: Email) -> Email:
        try:
            packet = self._packets.of(entry.group)
            files = (*email.attachments, *packet)
            if packet and len(files) > MAX_ATTACHMENTS:
                why = f"It has {len(files)} files; the limit is {MAX_ATTACHMENTS}. Merge some."
                raise Unsendable(TOO_LARGE, why)
        except Unsendable as lack:
            values = {each.name: getattr(email, each.name) for each in fields(email)}
            return _Incomplete(**values, lack=lack.with_traceback(None))
        return replace(email, attachments=tuple(unique(files))) if packet else email

    def _plain_context(self, entry: Entry) -> tuple[str | None, dict[str, Any]]:
        link = self._link(entry)
        return link, self._renderer.context(entry, {"unsubscribe_url": link})

    def _render(
        self,
        entry: Entry,
        link: str | None,
        summary: str | None,
        correction: bool,
        rendered: Rendered | None = None,
    ) -> Email:
        extra = {"summary": summary, "correction": correction, "unsubscribe_url": link}
        email = self._with_packet(entry, self._renderer.render(entry, extra, rendered=rendered))
        if not link:
            return email
        return replace(email, headers=unsubscribe.headers_for(link, self._plan.name, self._sender))

    @property
    def _sender(self) -> str:
        if sender := self._plan.sender or self._context.sender:
            return sender
        raise InputError("The report has no sender. Set `sender` in sendledger.toml.")

    def _link(self, entry: Entry) -> str | None:
        if not self._plan.pinned.get("unsubscribe"):
            return None
        mailbox = self._plan.reply_to or self._sender
        return unsubscribe.link_for(self._context, self._plan.name, entry.to, mailbox)

    def _prepared(self, key: str, entry: Entry, email: Email, said: bytes) -> NewMessage:
        content = freeze(replace(email, to=(), cc=entry.cc, bcc=entry.bcc), self._context.sender)
        try:
            if isinstance(email, _Incomplete):
                raise Unsendable(*email.lack.args)
            return self._addressed(key, entry, content, said)
        except TooLarge as error:
            reason, problem = TOO_LARGE, str(error)
        except Unsendable as lack:
            reason, problem = lack.reason, lack.detail
        # With no content stored, nothing can send it without its files.
        bare = content._replace(attachments=(), text="", html=None)
        message = self._preparer.prepare_content(bare, key, said, lacks_to=True)
        return _dead(replace(message, data=None), entry, reason, problem)

    def _addressed(self, key: str, entry: Entry, content: EmailContent, said: bytes) -> NewMessage:
        try:
            addressed = content._replace(to=(_address(entry),))
            message = self._preparer.prepare_content(addressed, key, said)
        except InvalidMessage as error:
            # This fails too, unless it is only the address that the provider cannot carry.
            message = self._preparer.prepare_content(content, key, said, lacks_to=True)
            return _dead(message, entry, "invalid_address", str(error))
        message.state = "held"
        return message


def foreseen_problem(plan: Plan, entry: Entry) -> str | None:
    """As much of `Composer.problem` as is known without rendering the mail."""
    if lack := lack_of(plan, entry.group):
        return lack.detail
    try:
        _address(entry)
    except InvalidAddress as error:
        return str(error)
    return None


def _address(entry: Entry) -> Address:
    if entry.problem or not entry.to:
        raise InvalidAddress(entry.problem or "The address is blank.")
    return parse_address(entry.to)


def _dead(message: NewMessage, entry: Entry, reason: str, problem: str) -> NewMessage:
    own = [search_form(entry.to)] if entry.to else []
    return replace(
        message,
        state="dead",
        reason=reason,
        detail=one_line(f"{entry.origin}: {problem}")[:1000],
        recipient=one_line(entry.to)[:300],
        addresses=list(dict.fromkeys([*own, *message.addresses])),
    )


def _said(email: Email, link: str | None) -> bytes:
    said = hashlib.sha256()
    for text in (email.subject, email.text or "", email.html or ""):
        said.update(f"{text.replace(link, '') if link else text}\0".encode(errors="replace"))
    for file in email.attachments:
        said.update(file.content)
    if isinstance(email, _Incomplete):
        said.update(email.lack.detail.encode())
    return said.digest()
