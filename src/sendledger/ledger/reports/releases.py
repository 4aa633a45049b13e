"""Which of a report's periods had gone out by the time that another was built."""

from sqlalchemy import func, or_, select

from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages.snapshots import m
from sendledger.ledger.reports.runs import r
from sendledger.ledger.tables import runs


def latest_before_build(tx: Transaction, report: str, period: str) -> str | None:
    """The latest other period that was released when this one was first built, or is by now.

    A run that ended before any of its mail went does not count. Nor does a later release, so
    that a correction gets the answer that the first revision got.
    """
    built = select(func.min(r.built_at)).where(r.report == report, r.period == period)
    then = tx.execute(built).scalar() or tx.now
    newer = runs.alias("newer").c
    was_corrected = select(newer.id).where(
        newer.report == r.report, newer.period == r.period, newer.revision > r.revision
    )
    own = select(m.seq).where(m.run_id == r.id)
    may_have_gone = or_(m.state.in_(("sent", "sending")), m.in_doubt)
    is_over = func.coalesce(r.superseded_at, r.open_until) <= then
    started_at = func.coalesce(m.started_at, m.finished_at)  # Pruning removes the start.
    none_went = own.exists() & ~own.where(may_have_gone, started_at <= then).exists()
    released = (
        ~(is_over & none_went),
        r.built_at <= then,
        or_(r.hold.is_(None), r.approved_at <= then),
        or_(r.cancelled_at.is_(None), r.cancelled_at > then, was_corrected.exists()),
    )
    others = select(r.period).where(r.report == report, r.period != period, *released)
    found: str | None = tx.execute(others.order_by(r.period.desc()).limit(1)).scalar()
    return found
