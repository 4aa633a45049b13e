"""Asking providers whether they sent a message in doubt, and what became of a sent one."""

import asyncio
from collections.abc import Awaitable, Sequence
from functools import partial
from typing import TypeVar

from sendledger.core.message import Reference, SmsContent
from sendledger.core.outcome import NoAnswer
from sendledger.core.setting_types import HOUR
from sendledger.delivery.calls import MAX_RETRY_AFTER, scrubbed
from sendledger.delivery.context import DeliveryContext
from sendledger.delivery.fetching import outline
from sendledger.delivery.periodic import PeriodicTask
from sendledger.delivery.sent_folder import SEARCH_RATE, SentFolder
from sendledger.ledger.db import caller_transaction
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages import evidence, reconcile
from sendledger.ledger.messages.claims import Scope
from sendledger.ledger.messages.contents import Stored
from sendledger.ledger.messages.queries import Message
from sendledger.ledger.messages.reconcile import Kind, StatusQuery
from sendledger.logs import describe, log
from sendledger.providers.base import AnyProvider

AT_ONCE = 20

T = TypeVar("T")


def look_up_tasks(context: DeliveryContext, scope: Scope) -> list[PeriodicTask]:
    tasks = []
    for name, provider in context.providers.items():
        if folder := _sent_folder(context, provider):
            tasks.append(PeriodicTask(f"schedule_look_ups {name}", HOUR, folder.schedule_unasked))
        if context.policies[name].can_look_up:
            step = partial(_ask_due, context, "look_up", provider, scope, folder)
            tasks.append(PeriodicTask(f"look_up {name}", 1, step))
    return tasks


def _sent_folder(context: DeliveryContext, provider: AnyProvider) -> SentFolder | None:
    if inbox := provider.sent_folder:
        return SentFolder(context, provider, inbox)
    return None


def poll_tasks(context: DeliveryContext) -> list[PeriodicTask]:
    return [
        PeriodicTask(
            f"poll {name}", 1, partial(_ask_due, context, "poll", provider, Scope()), optional=True
        )
        for name, provider in context.providers.items()
        if context.policies[name].poll_for
    ]


async def refresh(context: DeliveryContext, messages: Sequence[Message]) -> list[str]:
    """Ask about these messages now, outside the rate limit. Returns why any were skipped."""
    notes = []
    folders = {name: _sent_folder(context, each) for name, each in context.providers.items()}
    try:
        for message in messages:
            if why := await _refresh(context, message, folders.get(message.provider)):
                notes.append(f"{message.id}: {why}")
    finally:
        for provider in context.providers.values():
            await provider.close()
            if provider.inbox:
                await provider.inbox.close()
    return notes


async def _refresh(
    context: DeliveryContext, message: Message, folder: SentFolder | None
) -> str | None:
    provider = context.providers.get(message.provider)
    if provider is None:
        return f"provider {message.provider!r} is not in these settings."
    if message.state == "unknown" and folder:
        await folder.ask([await _status_query(context, message)])
    elif message.state == "unknown" and provider.can_look_up:
        await _ask(context, "look_up", await _status_query(context, message))
    elif message.state != "sent" and message.state != "unknown":
        return f"it is {message.state}, so the provider has nothing to say about it."
    query = await _status_query(context, message)
    if query.provider_id and provider.can_poll:
        await _ask(context, "poll", query)
    elif not (message.state == "unknown" and (folder or provider.can_look_up)):
        return f"provider {message.provider!r} cannot be asked about it."
    return None


async def _status_query(context: DeliveryContext, message: Message) -> StatusQuery:
    load = partial(reconcile.load, seqs=[message.seq])
    return (await caller_transaction.write_async(context.database, None, load))[0]


async def _ask_due(
    context: DeliveryContext,
    kind: Kind,
    provider: AnyProvider,
    scope: Scope,
    folder: SentFolder | None = None,
) -> int:
    look_up_rate = SEARCH_RATE if folder else provider.look_up_rate
    take = partial(
        reconcile.take_due,
        kind=kind,
        provider=provider.name,
        budget=provider.settings.poll_rate if kind == "poll" else look_up_rate,
        scope=scope,
        most=AT_ONCE,
        patience=provider.settings.timeout + context.settings.lease,
    )
    due = await caller_transaction.write_async(context.database, None, take)
    if folder:
        await folder.ask(due)
    else:
        await asyncio.gather(*(_ask(context, kind, query) for query in due))
    return len(due)


async def _ask(context: DeliveryContext, kind: Kind, query: StatusQuery) -> None:
    provider, policy = context.providers[query.provider], context.policies[query.provider]
    sms = _sms(context, query)
    reference = Reference(
        query.id,
        tuple(query.recipient.split(", ")),
        query.first_attempt_at,
        query.provider_id,
        sms.text if sms else None,
    )

    def clean(answer: T) -> T:
        return scrubbed(answer, provider.secrets, sealed=query.sealed_with is not None)

    answer: object
    if kind == "look_up":
        answer = found = clean(await _within_time(provider, provider.look_up(reference)))
        record = partial(evidence.record_look_up, answer=found)
    else:
        told = await _within_time(provider, provider.poll(reference))
        answer = told = clean(told) if isinstance(told, NoAnswer) else [clean(e) for e in told]
        record = partial(evidence.record_poll, answer=told)

    def write(tx: Transaction) -> None:
        record(tx, query, policy=policy)
        if isinstance(answer, NoAnswer) and answer.retry_after:
            reconcile.throttle(tx, kind, provider.name, min(answer.retry_after, MAX_RETRY_AFTER))

    await caller_transaction.write_async(context.database, None, write)
    log.info(kind, message_id=query.id, answered=not isinstance(answer, NoAnswer))


async def _within_time(provider: AnyProvider, asking: Awaitable[T]) -> T | NoAnswer:
    try:
        async with asyncio.timeout(provider.settings.timeout):
            return await asking
    except Exception as error:
        return NoAnswer(describe(error))


def _sms(context: DeliveryContext, query: StatusQuery) -> SmsContent | None:
    content = query.sms and outline(context, Stored(query.sms), query.sealed_with is not None)
    return content if isinstance(content, SmsContent) else None
