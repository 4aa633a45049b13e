"""What several commands say alike."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sendledger.cli.invocation import Invocation
from sendledger.cli.output import bullet, say, suggest

if TYPE_CHECKING:
    from sendledger.core.message import State


def tally(counts: "Mapping[State, int]") -> str:
    """`7,997 sent, 3 dead`."""
    ordered = sorted(counts.items(), key=lambda each: -each[1])
    return ", ".join(f"{number:,} {state}" for state, number in ordered if number) or "no messages"


def account_for_rows(accounting: Mapping[str, Any], shown: int = 5) -> None:
    """Says nothing when every row was used."""
    skipped, rejected = accounting["skipped"], accounting["rejected"]
    if skipped or rejected:
        reasons = ", ".join(f"{number:,} {why}" for why, number in skipped.items())
        say(
            f"Rows of {accounting['source']}: {accounting['used']:,} used, "
            f"{sum(skipped.values()):,} skipped{f' ({reasons})' if reasons else ''}, "
            f"{rejected:,} rejected."
        )
    for number, cause in accounting["rejected_rows"][:shown]:
        bullet(f"Row {number}: {cause}")
    for noted in accounting.get("notes", ())[:shown]:
        bullet(f"Worth a look: {noted}")


def suggest_a_worker(invocation: Invocation) -> None:
    suggest(
        "A running worker sends what is queued. If there is none:",
        invocation.command("worker", "--drain"),
    )
