"""The ledger as a whole, as `status` and the console's first page show it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from sendledger.admin import needs
from sendledger.admin.history import with_iso_times
from sendledger.admin.needs.need import Need, span
from sendledger.admin.needs.workers import RESTART
from sendledger.admin.run_history import Listed, counted
from sendledger.core.blame import Blame
from sendledger.core.message import State
from sendledger.core.outcome import explain
from sendledger.core.provider_health import Health
from sendledger.core.text import iso
from sendledger.core.thresholds import Thresholds
from sendledger.delivery.backlog import summarize_backlog
from sendledger.ledger.db.database import Database
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages import queries
from sendledger.ledger.messages.claims import Scope
from sendledger.ledger.messages.queries import Filter, Message
from sendledger.ledger.reports import runs, ticks
from sendledger.ledger.reports.runs import Run
from sendledger.ledger.shared import audit, provider_health
from sendledger.ledger.shared.audit import Action
from sendledger.ledger.stats import queries as stats
from sendledger.reports.runs import Reports

RECENT = 5


class ProviderView(NamedTuple):
    name: str
    health: Health
    worker_seen_at: float | None
    #: One or two words, and a sentence.
    state: str
    condition: str


@dataclass(frozen=True)
class Overview:
    ledger: str
    development: bool
    counts: dict[State, int]
    needs: list[Need]
    providers: list[ProviderView]
    runs: list[Listed]
    actions: list[Action]


@dataclass(frozen=True)
class Status(Overview):
    """What `status` adds for an operator."""

    partly_refused: int
    waiting: list[str]
    last_failure: Message | None

    def as_json(self) -> dict[str, Any]:
        return {
            "ledger": self.ledger,
            "development": self.development,
            "counts": self.counts,
            "partly_refused": self.partly_refused,
            "needs_a_person": [need.text for need in self.needs],
            "needs": [need.as_json() for need in self.needs],
            "waiting": self.waiting,
            "providers": [_provider_json(each) for each in self.providers],
            "runs": [_run_json(*each) for each in self.runs],
            "actions": [with_iso_times(each) for each in self.actions],
        }


def overview(reports: Reports, limits: Thresholds | None = None) -> Overview:
    context = reports.context
    with context.database.read() as tx:
        found = needs.find(tx, reports, limits or Thresholds())
        served, recent = provider_health.last_served(tx), runs.find(tx, limit=RECENT)
        return Overview(
            ledger=context.database.name,
            development=context.development,
            counts=stats.by_state(tx, Scope()),
            needs=found,
            providers=[_provider(tx, name, served.get(name), found) for name in context.providers],
            runs=counted(tx, recent),
            actions=audit.recent(tx, limit=RECENT),
        )


def status(reports: Reports, limits: Thresholds) -> Status:
    seen, waiting = overview(reports, limits), summarize_backlog(reports.context, Scope()).reasons
    with reports.context.database.read() as tx:
        return Status(
            **vars(seen),
            partly_refused=stats.partly_refused(tx, Scope()),
            waiting=waiting,
            last_failure=next(iter(queries.matching(tx, Filter(states=("retrying",)), 1)), None),
        )


def counts(database: Database, scope: Scope) -> dict[State, int]:
    with database.read() as tx:
        return stats.by_state(tx, scope)


def oldest_waiting(database: Database) -> stats.OldestWaiting | None:
    with database.read() as tx:
        return stats.oldest_waiting(tx)


def actions(database: Database, limit: int, offset: int) -> list[Action]:
    """What operators have done, the latest first."""
    with database.read() as tx:
        return audit.recent(tx, limit=limit, offset=offset)


def schedules(reports: Reports) -> list[tuple[str, float | None, bool]]:
    """For each scheduled report: its name, when it is next due, and whether it is paused."""
    with reports.context.database.read() as tx:
        paused = {name for name, each in ticks.stored(tx).items() if each.paused_at}
    return [
        (name, schedule and schedule.next_after(tx.now), name in paused)
        for name in reports.settings
        if (schedule := reports.schedule(name)) or name in paused
    ]


def _provider(tx: Transaction, name: str, seen_at: float | None, found: list[Need]) -> ProviderView:
    health = provider_health.load(tx, name)
    own = [need for need in found if need.subject == name and need.kind.startswith("provider_")]
    if health.paused_for == "operator":
        said = "paused", "An operator has paused it."
    elif health.paused_for == "account_problem":
        said = "refusing mail", explain(health.reason)
    elif health.paused_for:
        said = "not taking mail", f"{explain(health.reason)} It is tried again by itself."
    elif own:
        said = "held up", own[0].what
    elif not seen_at:
        said = "no worker", "No worker has ever run for it."
    elif seen_at <= tx.now - RESTART:
        said = "no worker", f"No worker has run for it in the last {span(tx.now - seen_at)}."
    elif health.hold_until > tx.now:
        said = "slowed down", f"It has asked us to wait for {span(health.hold_until - tx.now)}."
    else:
        said = "active", "A worker is running for it."
    return ProviderView(name, health, seen_at or None, *said)


def _provider_json(provider: ProviderView) -> dict[str, Any]:
    health = provider.health
    return {
        "name": provider.name,
        "paused_for": health.paused_for,
        "paused_at": iso(health.paused_at),
        "reason": health.reason,
        "detail": health.detail,
        "paused_senders": len(Blame.load(health.blame).paused_senders),
        "worker_seen_at": iso(provider.worker_seen_at),
    }


def _run_json(run: Run, states: dict[State, int], not_reached: int) -> dict[str, Any]:
    return {
        "name": run.name,
        "report": run.report,
        "period": run.period,
        "status": run.status,
        "error": run.error,
        "created_at": iso(run.created_at),
        "counts": states,
        "not_reached": not_reached,
    }
