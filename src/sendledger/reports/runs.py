"""Starting, continuing and steering the runs of the configured reports."""

import datetime
import json
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from sendledger.core.errors import InputError, LedgerUnavailable, NotFound
from sendledger.core.fields import DAY, MAX_DURATION
from sendledger.core.period import Period, parse_period, period_name
from sendledger.core.text import one_line, suggestion
from sendledger.delivery import upkeep
from sendledger.delivery.operator import RESTORED_HOLD
from sendledger.delivery.parts import Parts
from sendledger.ledger import corrections, operations, runs, ticks
from sendledger.ledger.runs import Run
from sendledger.ledger.ticks import Tick
from sendledger.ledger.transaction import Transaction
from sendledger.logs import describe, log
from sendledger.reports import attachments, checks
from sendledger.reports.build import build, rehearse
from sendledger.reports.plan import Plan, make_plan
from sendledger.reports.schedule import Schedule
from sendledger.reports.settings import ReportSettings
from sendledger.reports.unsubscribe import NO_PUBLIC_URL

Steer = Literal["approve", "pause", "resume", "cancel"]

MANUAL_LIFETIME = DAY
RETRY_BUILD = 30.0


@dataclass(frozen=True)
class Reports:
    parts: Parts
    settings: Mapping[str, ReportSettings]
    templates: Path

    @property
    def fired_from_outside(self) -> list[str]:
        return [name for name, each in self.settings.items() if each.is_fired_from_outside]

    def report(self, name: str) -> ReportSettings:
        if name not in self.settings:
            hint = suggestion(name, self.settings)
            if not self.settings:
                hint = "Run it beside sendledger.toml, give --config, or see `sendledger init`."
            raise NotFound(f"There is no report {name!r}. {hint}")
        return self.settings[name]

    def schedule(self, name: str) -> Schedule | None:
        report = self.report(name)
        return Schedule(report.schedule, report.timezone) if report.schedule else None

    def current_period(self, name: str, now: float | None = None) -> Period:
        """What a run is for when no date is given."""
        report, schedule = self.report(name), self.schedule(name)
        now = now or time.time() + self.parts.database.clock.offset
        if schedule and not schedule.is_daily_at_most and (tick := schedule.latest(now)):
            return tick
        return self._date_of(name, datetime.datetime.fromtimestamp(now, ZoneInfo(report.timezone)))

    def plan(self, name: str, period: Period | None = None) -> Plan:
        """From the files as they are now. Touches no ledger."""
        date = self._date_of(name, period or self.current_period(name))
        report = self.report(name)
        plan = make_plan(name, report, self.templates, date)
        pinned = {
            "attach": attachments.pin(plan, report, self.templates),
            "unsubscribe": report.unsubscribe,
            "summary": report.summary.pinned() if report.summary else None,
        }
        return replace(plan, pinned=pinned)

    def warnings(
        self, plan: Plan, lifetime: float | None = None, tx: Transaction | None = None
    ) -> list[str]:
        report = self.report(plan.name)
        lifetime = lifetime or report.expiry or MANUAL_LIFETIME
        quota = checks.quota_warning(self.parts, report, len(plan.entries), lifetime, tx)
        by_mail = report.unsubscribe and not self.parts.public_url
        return [*filter(None, [quota]), *([NO_PUBLIC_URL] if by_mail else [])]

    def trigger(self, name: str, period: Period | None = None) -> tuple[Run, bool]:
        """Only record the period's run, for a worker to build. Also returns whether it is new."""
        self.report(name)
        with self.parts.database.write() as tx:
            due_at = None if period else tx.now
            run, made = self.start(tx, name, period or self.current_period(name, tx.now), due_at)
            return self._try_again(tx, run), made

    def run(
        self,
        name: str,
        period: Period | None = None,
        on_progress: Callable[[Run], None] = lambda run: None,
    ) -> Run:
        """Build the period's run, or go on with it, and release it if nothing holds it."""
        period = period or self.current_period(name)
        with self.parts.database.read() as tx:
            is_new = not runs.find(tx, name, period_name(period))
        # Read before the run is recorded, so that a wrong file name leaves nothing behind.
        plan = self.plan(name, period) if is_new else None
        with self.parts.database.write() as tx:
            run = self._try_again(tx, self.start(tx, name, period)[0])
            runs.update(tx, run.id, build_after=tx.now + self.parts.settings.lease)
        for run in self.build(run, plan, by_hand=True):  # noqa: B020
            on_progress(run)
        upkeep.sweep_all(self.parts)
        return run

    def correct(self, name: str, period: Period | None, operator: str) -> Run:
        """Record a new revision of a run, from the files as they are now. `run` then builds it."""
        latest = self.find(name, period)
        if not (latest.built_at or latest.cancelled_at):
            if latest.revision > 1:
                return latest  # The correction that was begun before.
            raise InputError(f"Run {latest.name} is not built. Finish it, or cancel it first.")
        plan = self.plan(name, parse_period(latest.period))
        rehearse(self.parts, plan, self.report(name))  # Before anything is cancelled for it.
        with self.parts.database.write() as tx:
            expires_at = tx.now + (self.report(name).expiry or MANUAL_LIFETIME)
            hold = self._hold(tx, name, parse_period(latest.period))
            run = corrections.start(tx, runs.get(tx, latest.id, lock=True), expires_at, hold)
            operations.note(tx, operator, "correct", f"run {run.name}")
        return self._pinned(run, plan)[0]

    def start(
        self,
        tx: Transaction,
        name: str,
        period: Period,
        due_at: float | None = None,
        lifetime: float | None = None,
    ) -> tuple[Run, bool]:
        """`due_at` marks a run that the clock asked for. What older runs have left then expires."""
        expires_at = tx.now + (lifetime or self.report(name).expiry or MANUAL_LIFETIME)
        hold = self._hold(tx, name, period)
        run, made = runs.start(tx, name, period_name(period), due_at or tx.now, expires_at, hold)
        if made and due_at:
            runs.supersede_older(tx, run)
        return run, made

    def build(self, run: Run, plan: Plan | None = None, *, by_hand: bool = False) -> Iterator[Run]:
        """Yields the run after each batch. An error is recorded on the run, and raised."""
        try:
            while not (run.built_at or run.cancelled_at):
                run, plan = self._pinned(run, plan)
                for run in build(self.parts, run, plan, self.report(run.report)) if plan else ():  # noqa: B020
                    yield run
                plan = None
            yield run
        except LedgerUnavailable:
            raise
        except Exception as error:
            # A file that is late is cheap to look for again; a build that got far is not.
            retry_in = RETRY_BUILD * (10 if run.built else 1)
            # By hand, someone is editing the files, and a worker must not send a half-done edit.
            retry_in = MAX_DURATION if by_hand else retry_in
            with self.parts.database.write() as tx:
                failed = runs.get(tx, run.id) if run.error else run
                runs.fail(tx, failed, one_line(describe(error)), retry_in)
            raise

    def find(self, name: str, period: Period | None = None) -> Run:
        """The period's run or, without one, the latest."""
        with self.parts.database.read() as tx:
            found = runs.find(tx, name, period_name(period) if period else None)
        if not found:
            self.report(name)
            when = f" for {period_name(period)}" if period else " yet"
            command = f"sendledger run {name}{f' --date {period_name(period)}' if period else ''}"
            raise NotFound(f"{name!r} has no run{when}. Start one with `{command}`.")
        return found[0]

    def steer_schedule(self, name: str, action: Literal["pause", "resume"], operator: str) -> bool:
        """Returns whether that changed anything. Ticks are still recorded during a pause."""
        self.report(name)
        with self.parts.database.write() as tx:
            if changed := bool(ticks.lock(tx, name).paused_at) == (action == "resume"):
                ticks.update(tx, name, paused_at=None if action == "resume" else tx.now)
                operations.note(tx, operator, action, f"schedule {name}")
        return changed

    def missed(self, name: str | None = None, limit: int | None = None) -> list[Tick]:
        with self.parts.database.read() as tx:
            return ticks.missed(tx, name, limit)

    def catch_up(self, tick: Tick, operator: str, *, skip: bool = False) -> None:
        """Record the run that a tick missed or, with `skip`, take the tick off the list."""
        with self.parts.database.write() as tx:
            period = parse_period(tick.period)
            run, made = self.start(tx, tick.report, period)
            if skip and made:  # A cancelled run also keeps the scheduler from catching it up.
                runs.update(tx, run.id, cancelled_at=tx.now)
            operations.note(tx, operator, "skip" if skip else "catch-up", f"run {run.name}")

    def steer(self, run: Run, action: Steer, operator: str) -> Run:
        """Each action sets one fact, so resuming cannot approve and nothing undoes a cancel."""
        fact = {"approve": "approved_at", "cancel": "cancelled_at"}.get(action, "paused_at")
        with self.parts.database.write() as tx:
            run = runs.get(tx, run.id, lock=True)
            if not run.cancelled_at and bool(getattr(run, fact)) == (action == "resume"):
                runs.update(tx, run.id, **{fact: None if action == "resume" else tx.now})
                operations.note(tx, operator, action, f"run {run.name}")
            run = runs.get(tx, run.id)
        upkeep.sweep_all(self.parts)
        return run

    def _date_of(self, name: str, period: Period) -> datetime.date:
        """The date that the template sees."""
        if not isinstance(period, datetime.datetime):
            return period
        report = self.report(name)
        local = period.astimezone(ZoneInfo(report.timezone))
        return local.date() + datetime.timedelta(report.report_date)

    def _try_again(self, tx: Transaction, run: Run) -> Run:
        """Asking for a run that could not be built starts its time afresh. None of it was sent."""
        run = runs.get(tx, run.id, lock=True)
        if not (run.built_at or run.cancelled_at) and (run.error or run.is_over(tx.now)):
            until = tx.now + (self.report(run.report).expiry or MANUAL_LIFETIME)
            error = run.error or "It was not built in time."
            facts = {"expires_at": until, "open_until": until, "superseded_at": None}
            runs.update(tx, run.id, error=error, build_after=0, **facts)
        return runs.get(tx, run.id)

    def _hold(self, tx: Transaction, name: str, period: Period) -> str | None:
        report = self.report(name)
        if (restored_at := runs.restored_at(tx)) and self._fell_due_by(name, period, restored_at):
            return RESTORED_HOLD
        if report.approval == "always":
            return "Every run of this report needs approval."
        if report.approval == "first" and not runs.was_ever_approved(tx, name):
            return "The first run of this report needs approval."
        return None

    def _fell_due_by(self, name: str, period: Period, moment: float) -> bool:
        """Anyone could have run the current period by hand, even before its tick."""
        return period_name(period) <= period_name(self.current_period(name, moment))

    def _pinned(self, run: Run, fresh: Plan | None) -> tuple[Run, Plan | None]:
        """The plan that the run has stored; if it has none, the files are read and stored now."""
        database = self.parts.database
        while run.error:
            with database.write() as tx:
                if not runs.discard_failed_build(tx, run.id):
                    run = runs.get(tx, run.id)
                    break
        plan_id = uuid.uuid4().hex
        if run.plan_id is None:
            fresh = fresh or self.plan(run.report, parse_period(run.period))
            self._pin(run, plan_id, fresh)
        with database.write() as tx:
            run = runs.get(tx, run.id, lock=True)
            stored = None if run.plan_id == plan_id else runs.load_plan(tx, run.id)
        if run.plan_id == plan_id:
            return run, fresh
        return run, Plan.from_bytes(stored) if stored else None

    def _pin(self, run: Run, plan_id: str, plan: Plan) -> None:
        with self.parts.database.read() as tx:
            holds = list(checks.holds(tx, run, plan, self.report(run.report)))
            warning = " ".join(self.warnings(plan, max(run.expires_at - tx.now, 1), tx)) or None
        data, facts = (
            plan.to_bytes(),
            {
                "total": len(plan.entries),
                "template_digest": plan.template_digest,
                "source_digest": plan.source_digest,
                "accounting": json.dumps(plan.accounting),
                "warning": warning,
            },
        )
        with self.parts.database.write() as tx:
            if runs.pin_plan(tx, run.id, plan_id, data, **facts):
                for why in holds:
                    runs.add_hold(tx, run.id, why)
        if warning:
            log.warning("run_warning", run=run.name, note=warning)
