"""`doctor`, `migrate` and `restored`: checking an installation and looking after its database."""

from typing import TYPE_CHECKING, Annotated

import typer

from sendledger.cli.invocation import DONE, NEEDS_A_PERSON, Invocation
from sendledger.cli.options import Json, OperatorName
from sendledger.cli.output import bullet, field, heading, print_json, say, section, suggest
from sendledger.core.errors import ContentUnavailable
from sendledger.core.text import count

if TYPE_CHECKING:
    from sendledger.delivery.context import DeliveryContext


def doctor(invocation: Invocation, json: Json = False) -> int:
    """Check settings, database, templates and credentials. Sends nothing."""
    import asyncio

    from sendledger.doctor import examine

    found = asyncio.run(examine(invocation.wiring))
    listed = [{"check": name, **each._asdict()} for name in found for each in found[name]]
    problems = sum(each["level"] == "problem" for each in listed)
    if json:
        print_json(listed)
    else:
        for name, findings in found.items():
            heading(name)
            for finding in findings:
                field(finding.level, finding.text, width=8)
        say()
        say(f"{count(problems, 'problem')}.", colour="red" if problems else "green")
    return NEEDS_A_PERSON if problems else DONE


def migrate(invocation: Invocation) -> int:
    """Set up or upgrade the ledger's tables.

    Every other command does this when it needs to. Use this one as a step of a deployment. An
    upgrade is refused while a worker of an earlier version is running.
    """
    from sendledger.ledger.db.schema import VERSION

    database = invocation.wiring.context.database
    database.open()
    say(f"The ledger at {database.name} is up to date, with schema {VERSION}.")
    return DONE


def restored(
    invocation: Invocation,
    operator: OperatorName = None,
    include_scheduled: Annotated[
        bool,
        typer.Option(
            "--include-scheduled",
            help="Also put mail that is scheduled for later in doubt. Use it if your application "
            "reschedules mail. It is implied if the backup shows a reschedule.",
        ),
    ] = False,
) -> int:
    """Make a ledger safe after a restore or a failover.

    Stop every worker first. A backup has forgotten what was sent since it was taken, so this puts
    unsent messages and dead letters in doubt, and holds the runs that may have gone out.
    """
    from sendledger.admin import restore, store

    acting = invocation.operator(operator)
    doubted, held, rows, left = restore.restored(acting, include_scheduled=include_scheduled)
    say("The restore is recorded.")
    bullet(f"{count(doubted, 'unsent message')} put in doubt: each may have been sent since.")
    if left:
        bullet(
            f"{count(left, 'message')} left scheduled for later. If your application may have "
            "rescheduled any since the backup, run this again with --include-scheduled."
        )
    bullet(f"{count(rows, 'row')} of the SQL outbox will be put in doubt when a worker takes them.")
    bullet(f"{count(held, 'unfinished run')} held for approval.")
    bullet("A run for today or an earlier date that is not in this ledger will be held too.")
    if has_store := store.is_used(acting.context):
        bullet(_state_of_store(acting.context))
    say("Workers must be stopped first. One that ran since the restore may have sent copies.")
    section("Next")
    suggest(
        "1. Start a worker. It asks each provider that can tell whether those messages were sent.",
        invocation.command("worker"),
    )
    suggest(
        "2. Check what stays unknown in the provider's log, and resolve it.",
        invocation.command("dead-letters", "--state", "unknown"),
    )
    say("3. `status` says why each run is held. Approve one only if that reason does not apply.")
    if has_store and not acting.context.redirect_to:
        suggest(
            "4. Unless the original ledger is still in use, let this one prune the store.",
            invocation.command("store", "--take-over"),
        )
    return DONE


def _state_of_store(context: "DeliveryContext") -> str:
    from sendledger.admin import store

    try:
        lost = store.check(context).lost
    except ContentUnavailable as error:
        return f"The store was not checked. {error}"
    if lost:
        return f"The store lacks {count(len(lost), 'file')}. `sendledger store` lists them."
    return "The store has every file that this backup needs."
