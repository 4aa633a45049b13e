"""Look-ups for a provider that can be asked only by searching its mailbox's Sent folder."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from sendledger.content.headers import ID_HEADER, extra_headers
from sendledger.core.message import EmailContent, Outgoing, Reference
from sendledger.core.outcome import Absent, Found, Inconclusive
from sendledger.core.sent_folder import Witness, weigh_hit, weigh_miss
from sendledger.core.setting_types import MINUTE, Limit
from sendledger.delivery.calls import excerpt
from sendledger.delivery.context import DeliveryContext
from sendledger.delivery.fetching import outline
from sendledger.ledger.db import caller_transaction
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages import contents, evidence, sent_folder
from sendledger.ledger.messages.contents import Stored
from sendledger.ledger.messages.reconcile import StatusQuery
from sendledger.ledger.messages.sent_folder import Searched
from sendledger.logs import describe, log
from sendledger.providers.base import AnyProvider
from sendledger.providers.inbox import Inbox, InboxUnavailable

#: Messages, across all workers. Their witnesses add a few searches to each batch.
SEARCH_RATE = Limit(10, 1)
#: The inbox has time limits of its own. This one is for an inbox that fails to keep them.
_LONGEST_SEARCH = 5 * MINUTE
#: How long a failing inbox is left alone. Repeated wrong sign-ins can lock a person's account.
_REST, _REST_IF_REFUSED = MINUTE, 30 * MINUTE

#: Whether there is a copy, or why the inbox could not say.
Answer = bool | Inconclusive
Search = Callable[[Reference], Awaitable[bool]]


class _Rest(NamedTuple):
    answer: Inconclusive
    began: float
    until: float


class SentFolder:
    def __init__(self, context: DeliveryContext, provider: AnyProvider, inbox: Inbox) -> None:
        self._context, self._provider, self._inbox = context, provider, inbox
        self._policy = context.policies[provider.name]
        self._failures = 0  # In a row.
        # Kept here and not in the ledger, so that mail which may be resent anyway does not wait.
        self._rest: _Rest | None = None

    async def schedule_unasked(self) -> int:
        name, kind = self._provider.name, self._policy.provider_type
        schedule = partial(sent_folder.schedule_unasked, provider=name, provider_type=kind)
        return await caller_transaction.write_async(self._context.database, None, schedule)

    async def ask(self, queries: Sequence[StatusQuery]) -> None:
        """Search for the messages, then once for each witness that any of them needs."""
        if not queries:
            return
        now = queries[0].began
        inbox = self._inbox
        answers = await self._search(inbox.has_sent_copy, map(_reference, queries), now)
        drafted: dict[str, Answer] = {}
        for query in queries:
            if answers[query.id] is False:
                search = partial(inbox.has_unsent_draft, is_first_attempt=query.attempts == 1)
                drafted[query.id] = await self._answer(search, _reference(query), now)
        chosen_at, searched = await asyncio.to_thread(self._load, queries, answers)
        witnesses = {w.id: w for each in searched.values() for w in each.case.witnesses}
        seen = await self._search(inbox.has_kept_copy, map(_reference_of, witnesses.values()), now)
        found = {id for id, answer in seen.items() if answer is True}

        def weigh(tx: Transaction, query: StatusQuery) -> Found | Absent | Inconclusive:
            message, case = searched[query.seq]
            if (has_draft := drafted.get(query.id, False)) is True:  # It needs no witness.
                return Absent()
            for answer in (
                answers[query.id],
                has_draft,
                *(seen[each.id] for each in case.witnesses),
            ):
                if isinstance(answer, Inconclusive):
                    return answer
            if answers[query.id]:
                return weigh_hit(case)
            coming = bool(case.doubts) and sent_folder.more_is_coming(tx, message, chosen_at)
            return weigh_miss(case, found, self._policy, began=query.began, more_is_coming=coming)

        def record(tx: Transaction) -> None:
            for query in sorted(queries, key=lambda each: each.seq):
                evidence.record_look_up(tx, query, weigh(tx, query), self._policy)

        await caller_transaction.write_async(self._context.database, None, record)
        for id, answer in answers.items():
            log.info("look_up", message_id=id, answered=isinstance(answer, bool))

    async def _search(
        self, search: Search, references: Iterable[Reference], now: float
    ) -> dict[str, Answer]:
        """One at a time, which a mailbox bears best."""
        return {each.id: await self._answer(search, each, now) for each in references}

    async def _answer(self, search: Search, reference: Reference, now: float) -> Answer:
        if self._rest and self._rest.began <= now < self._rest.until:
            return self._rest.answer
        try:
            async with asyncio.timeout(_LONGEST_SEARCH):
                has_copy = await search(reference)
        except InboxUnavailable as error:
            return self._failed(str(error), now, is_refused=error.refused)
        except Exception as error:
            return self._failed(describe(error), now, is_refused=False)
        self._failures = 0
        return has_copy

    def _failed(self, why: str, now: float, *, is_refused: bool) -> Inconclusive:
        answer = Inconclusive("sent_folder_unreadable", excerpt(why, self._provider.secrets))
        self._failures += 1
        if is_refused or self._failures > 1:  # A single failure may be about that one message.
            self._rest = _Rest(answer, now, now + (_REST_IF_REFUSED if is_refused else _REST))
        return answer

    def _load(
        self, queries: Sequence[StatusQuery], answers: dict[str, Answer]
    ) -> tuple[float, dict[int, Searched]]:
        missed = [query.seq for query in queries if answers[query.id] is False]
        with self._context.database.read() as tx:
            searched = sent_folder.load(tx, [query.seq for query in queries], missed)
            for query in queries:
                message, case = searched[query.seq]
                if case.doubts:
                    stored = contents.load(tx, query.seq)
                    case = case._replace(has_id_header=self._has_id_header(query, stored))
                    searched[query.seq] = Searched(message, case)
            return tx.now, searched

    def _has_id_header(self, query: StatusQuery, stored: Stored | None) -> bool:
        """Without it, a copy could be there and be missed while the witnesses are found."""
        content = stored and outline(self._context, stored, query.sealed_with is not None)
        if not isinstance(content, EmailContent):
            return False
        return (ID_HEADER, query.id) in extra_headers(Outgoing(query.id, query.id, content, 0))


def _reference(query: StatusQuery) -> Reference:
    return Reference(query.id, tuple(query.recipient.split(", ")), query.first_attempt_at)


def _reference_of(witness: Witness) -> Reference:
    """It leaves out the provider's id, so that it is searched for just as a message in doubt is."""
    return Reference(witness.id, tuple(witness.recipient.split(", ")), witness.started_at)
