"""Reading runs, and what became of their messages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sendledger.admin import run_review
from sendledger.core.errors import NotFound
from sendledger.core.message import State
from sendledger.ledger.db.database import Database
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages import queries
from sendledger.ledger.messages.claims import Scope
from sendledger.ledger.messages.queries import Filter, Message
from sendledger.ledger.reports import rosters, runs, summaries
from sendledger.ledger.reports.rosters import Member
from sendledger.ledger.reports.runs import Run
from sendledger.ledger.shared import audit
from sendledger.ledger.shared.audit import Action
from sendledger.ledger.stats import queries as stats
from sendledger.ledger.stats import trouble

Counts = dict[State, int]

EXAMPLES = 5


@dataclass(frozen=True)
class RunResult:
    run: Run
    states: Counts
    retried: int
    partly_refused: int
    summaries: summaries.Tally
    #: The first message in each of these states, as an example to show.
    dead: Message | None
    retrying: Message | None
    review: run_review.Summary
    #: The first few whose address has changed since the last run.
    readdressed: list[Member]


class Listed(NamedTuple):
    run: Run
    states: Counts
    #: How many of its sent messages came back, and still wait for a person.
    not_reached: int


def counted(tx: Transaction, found: Sequence[Run]) -> list[Listed]:
    ids = [run.id for run in found]
    states, back = stats.by_run(tx, ids), trouble.undelivered_by_run(tx, ids)
    return [Listed(run, states[run.id], back[run.id]) for run in found]


def listing(
    database: Database, report: str | None, limit: int, offset: int = 0, period: str | None = None
) -> list[Listed]:
    """The latest first."""
    with database.read() as tx:
        return counted(tx, runs.find(tx, report, period, limit=offset + limit)[offset:])


def by_id(database: Database, id: int) -> tuple[Run, Counts]:
    with database.read() as tx:
        if not stats.has_run(tx, id):
            raise NotFound("There is no such run. The page Runs lists them all.")
        return runs.get(tx, id), stats.by_run(tx, [id])[id]


def actions(database: Database, run: Run) -> list[Action]:
    with database.read() as tx:
        return audit.on_target(tx, f"run {run.name}")


def result(database: Database, id: int) -> RunResult:
    with database.read() as tx:
        run, scope = runs.get(tx, id), Scope(run_id=id)

        def first(state: State) -> Message | None:
            filter = Filter(states=(state,), report=run.report, period=run.period)
            return next(iter(queries.matching(tx, filter, 1)), None)

        roster = rosters.of_run(tx, run)
        return RunResult(
            run=run,
            states=stats.by_state(tx, scope),
            retried=stats.retried(tx, scope),
            partly_refused=stats.partly_refused(tx, scope),
            summaries=summaries.tally(tx, id),
            dead=first("dead"),
            retrying=first("retrying"),
            review=run_review.summary(tx, run),
            readdressed=rosters.members(tx, roster, "readdressed", EXAMPLES) if roster else [],
        )
