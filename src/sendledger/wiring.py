"""Building the parts from the settings. The library, command line and server all start here.

Most processes only enqueue, so whatever else there is gets imported when it is first used.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from sendledger.content.library import TemplateLibrary
from sendledger.content.sealing import Keyring
from sendledger.content.store import Store
from sendledger.core.clock import Clock
from sendledger.core.network import why_not_public
from sendledger.delivery import refresh_tokens
from sendledger.delivery.context import DeliveryContext
from sendledger.delivery.enqueueing import Enqueuer
from sendledger.delivery.options import Options
from sendledger.delivery.preparing import Preparer
from sendledger.ledger.db import dialects
from sendledger.ledger.db.database import Database
from sendledger.logs import log, log_loudly
from sendledger.providers.base import AnyProvider
from sendledger.providers.registry import adapter_for
from sendledger.queues.base import AnyQueue, queue_for
from sendledger.settings import Settings

if TYPE_CHECKING:
    from sendledger.account_mail import calls
    from sendledger.account_mail.flow import Flow
    from sendledger.admin.readings import Readings
    from sendledger.core.account import Grant
    from sendledger.delivery.worker import Worker
    from sendledger.receipts.preparing import Receipts
    from sendledger.reports.runs import Reports

DEVELOPMENT_SENDER = "sendledger <development@example.com>"


class Wiring:
    """The parts behind a `SendLedger`, the command line and the server. It opens nothing."""

    #: Set while a `TestLedger` captures this process's mail. It gives each wiring its stand-in.
    captor: ClassVar["Callable[[Wiring], Wiring] | None"] = None

    def __init__(
        self,
        settings: Settings,
        folder: Path,
        *,
        clock: Clock | None = None,
        providers: Mapping[str, AnyProvider] | None = None,
    ) -> None:
        self.settings = settings
        self.folder = folder
        self._is_stand_in = bool(providers)
        development = settings.development and not providers
        self.context = DeliveryContext(
            database=Database(
                self.database_url(),
                schema_name=settings.database_schema,
                timeout=settings.database_timeout,
                clock=clock,
            ),
            providers=providers or self._providers(),
            keyring=Keyring([key.get_secret_value() for key in settings.secret_keys]),
            settings=settings.delivery,
            templates=TemplateLibrary(settings.templates),
            sender=settings.sender or (DEVELOPMENT_SENDER if settings.development else None),
            redirect_to=settings.redirect_to,
            phone_region=settings.phone_region,
            public_url=_if_public(settings.base_url),
            development=development,
            stand_ins=development or bool(providers),
            subscribers={n: s.types for n, s in settings.subscribers.items() if s.is_called},
            store=Store(settings.store) if settings.store else None,
        )
        wanted = {name: each.types for name, each in settings.subscribers.items()}
        self.context.database.subscribers.own.update(wanted)
        for provider in self.context.providers.values():
            refresh_tokens.attach(self.context, provider)
        # A test must not publish its ids to the real queue.
        self.queue = None if providers else self._queue()
        #: The worker that runs in this process beside a web app, if there is one.
        self.own_worker: Worker | None = None
        self.enqueuer = Enqueuer(self.context.database, lambda: self.own_worker is not None)

    def in_use(self) -> "Wiring":
        """This one, unless a test is capturing its mail."""
        return Wiring.captor(self) if Wiring.captor and not self._is_stand_in else self

    def preparer(self, options: Options) -> Preparer:
        return Preparer(self.context, options)

    @property
    def development_note(self) -> str:
        note = f"No provider is configured, so mail goes to the folder {self.folder / 'mailbox'}."
        if missing := self.settings.missing_file:
            return (
                f"NO MAIL WILL BE SENT: the settings file {missing} was not found. {note} "
                "Set SENDLEDGER_CONFIG to the file's path, or write one with `sendledger init`."
            )
        return note

    def warn_if_development(self, *, on_purpose: bool = False) -> None:
        """Without a settings file, this may be a production host that was started elsewhere."""
        if not self.settings.development:
            return
        if on_purpose or not self.settings.missing_file:
            log.warning("development", note=self.development_note)
        else:
            log_loudly("development", note=self.development_note)

    @cached_property
    def reports(self) -> "Reports":
        from sendledger.reports.runs import Reports

        return Reports(self.context, self.settings.reports, self.settings.templates)

    @cached_property
    def readings(self) -> "Readings":
        from sendledger.admin.readings import Readings

        return Readings(self.reports)

    @cached_property
    def receipts(self) -> "Receipts":
        from sendledger.receipts.preparing import Receipts

        return Receipts(self.context, self.settings.receipts)

    @cached_property
    def flows(self) -> "dict[str, Flow]":
        """The flows of account mail that are on, by their purposes' names."""
        from sendledger.account_mail.flow import flows

        settings = self.settings
        return flows(self.context, settings.account_flows, settings.account_mail, self.folder)

    @cached_property
    def resets(self) -> "calls.Resets":
        from sendledger.account_mail import calls, purposes

        return calls.Resets(purposes.RESET, self.flows)

    @cached_property
    def verifications(self) -> "calls.PublicFlow[Grant]":
        from sendledger.account_mail import calls, purposes

        return calls.PublicFlow(purposes.VERIFY, self.flows)

    @cached_property
    def sign_ins(self) -> "calls.PublicFlow[Grant]":
        from sendledger.account_mail import calls, purposes

        return calls.PublicFlow(purposes.SIGN_IN, self.flows)

    @cached_property
    def address_changes(self) -> "calls.AddressChanges":
        from sendledger.account_mail import calls, purposes

        return calls.AddressChanges(purposes.CHANGE_ADDRESS, self.flows)

    @cached_property
    def invitations(self) -> "calls.Invitations":
        from sendledger.account_mail import calls, purposes

        return calls.Invitations(purposes.INVITATION, self.flows)

    def _queue(self) -> AnyQueue | None:
        if not self.settings.queue:
            return None
        queue = queue_for(self.settings.queue.type)(self.settings.queue)
        queue.base_url = self.settings.base_url
        return queue

    def database_url(self) -> str:
        default = "sendledger-dev.db" if self.settings.development else "sendledger.db"
        given = self.settings.database
        url = dialects.parse_url(given.get_secret_value() if given else f"sqlite:///{default}")
        if url.drivername == "sqlite":
            url = url.set(database=str(self.folder / Path(str(url.database)).expanduser()))
        return url.render_as_string(hide_password=False)

    def _providers(self) -> dict[str, AnyProvider]:
        if self.settings.development:
            from sendledger.providers.mailbox import MailboxProvider, MailboxSettings, SmsMailbox

            settings = MailboxSettings(path=self.folder / "mailbox")
            folders = (MailboxProvider("mailbox", settings), SmsMailbox("mailbox-sms", settings))
            for folder in folders:
                folder.takes_sealed = True
            return {folder.name: folder for folder in folders}
        made = {n: adapter_for(each.type)(n, each) for n, each in self.settings.providers.items()}
        for name, provider in made.items() if self.settings.base_url else ():
            provider.webhook_url = f"{str(self.settings.base_url).rstrip('/')}/v1/webhooks/{name}"
        return made


def _if_public(base_url: str | None) -> str | None:
    return None if why_not_public(base_url) else str(base_url).rstrip("/")
