"""`store`: checking the folder or bucket that holds attachments."""

from typing import Annotated

import typer

from sendledger.cli.invocation import DONE, NEEDS_A_PERSON, Invocation
from sendledger.cli.options import OperatorName
from sendledger.cli.output import bullet, say
from sendledger.core.text import count

_SHOWN = 5


def store(
    invocation: Invocation,
    verify: Annotated[
        bool, typer.Option("--verify", help="Also read every file, and compare its digest.")
    ] = False,
    take_over: Annotated[
        bool,
        typer.Option(
            "--take-over",
            help="Let this ledger delete the files that another copy of it stored. Use it after "
            "a restore or a move of the database, and never on a copy for staging.",
        ),
    ] = False,
    operator: OperatorName = None,
) -> int:
    """Check that the store has every file that a message needs."""
    from sendledger.admin import store

    wiring = invocation.wiring
    if take_over:
        keep_for = wiring.settings.retention.backups
        taken, strays = store.take_over(invocation.operator(operator), keep_for)
        say(f"Took over {count(taken, 'file')}.")
        if strays:
            bullet(f"{count(strays, 'file')} that no message has will go after `backups`.")
    checked = store.check(wiring.context, verify=verify)
    found = checked.files - len(checked.lost)
    say(f"The store has {found:,} of the {count(checked.files, 'file')} that messages need.")
    for problem, ids in checked.lost.items():
        more = f" and {len(ids) - _SHOWN:,} more" if len(ids) > _SHOWN else ""
        bullet(f"{problem} It belongs to {', '.join(ids[:_SHOWN])}{more}.")
    if checked.lost:
        say("Check `url`, or put the files back from a backup of the store.")
    if checked.not_ours:
        say(store.explain_not_ours(wiring.context, checked.not_ours))
    return NEEDS_A_PERSON if checked.lost else DONE
