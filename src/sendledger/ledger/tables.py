"""The schema. A test proves that the migrations add up to it.

Times are Unix seconds on the database's clock, so that both databases compare them alike.
Tables that hang on a message use its `seq`, which keeps a day's rows together on disk. They have
no foreign key: checking one would lock the message's row a second time for every send.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    text,
)

from sendledger.core.message import FINAL_STATES, LANES, STATES

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pkey",
        "fk": "%(table_name)s_%(column_0_name)s_fkey",
        "uq": "%(table_name)s_%(column_0_name)s_key",
        "ck": "%(table_name)s_%(constraint_name)s",
    }
)

# SQLite numbers rows by itself only for a column that is spelled INTEGER.
Serial = BigInteger().with_variant(Integer(), "sqlite")

# A partial index is used only by a query that repeats its condition, with no parameters in it.
CLAIMABLE = "state IN ('queued', 'retrying')"
WAITING = "state IN ('held', 'queued', 'retrying')"
UNSENT = "state <> 'sent'"
UNDECIDED = "due_at IS NOT NULL"
TO_POLL = "poll_at IS NOT NULL"
UNTAKEN = "taken_at IS NULL"

#: Messages to a block of the index of providers' ids; see `provider_ids.py`.
BLOCK = 8192


def _required(name: str, kind: Any, default: str | None = None) -> Column[Any]:
    server_default = None if default is None else text(default)
    return Column(name, kind, nullable=False, server_default=server_default)


def _partial(name: str, *columns: Any, where: str) -> Index:
    return Index(
        f"sendledger_{name}", *columns, postgresql_where=text(where), sqlite_where=text(where)
    )


ledger = Table(
    "sendledger_ledger",
    metadata,
    Column("id", Text, primary_key=True),
    Column("restored_at", Double),
)

runs = Table(
    "sendledger_runs",
    metadata,
    Column("id", Serial, primary_key=True),
    _required("report", Text),
    _required("period", Text),
    _required("revision", Integer),
    _required("created_at", Double),
    _required("due_at", Double),  # Its tick, or else when it was asked for.
    _required("expires_at", Double),
    _required("open_until", Double),  # No message of it waits past this; a redrive moves it.
    Column("plan_id", Text),  # Fences the build: only the stored plan may add messages.
    Column("template_digest", Text),
    Column("source_digest", Text),
    Column("accounting", Text),  # JSON: the source's rows, as used, skipped or rejected.
    Column("warning", Text),
    Column("total", Integer),
    _required("built", Integer, "0"),
    _required("build_after", Double, "0"),  # Until then it is being built, or has just failed.
    Column("error", Text),  # Why the build stopped.
    Column("hold", Text),  # Why it needs approval.
    Column("built_at", Double),
    Column("approved_at", Double),
    Column("paused_at", Double),
    Column("cancelled_at", Double),
    Column("superseded_at", Double),  # A newer period fell due, which expires what was left.
    UniqueConstraint("report", "period", "revision"),
    Index("sendledger_runs_open", "open_until"),
)

schedules = Table(
    "sendledger_schedules",
    metadata,
    Column("report", Text, primary_key=True),
    Column("expression", Text),
    _required("timezone", Text),
    _required("next_at", Double),
    Column("paused_at", Double),
)

ticks = Table(
    "sendledger_ticks",
    metadata,
    Column("report", Text, primary_key=True),
    Column("at", Double, primary_key=True),
    _required("period", Text),
    _required("cause", Text),
)

plans = Table(
    "sendledger_plans",
    metadata,
    Column("run_id", Serial, ForeignKey(runs.c.id), primary_key=True, autoincrement=False),
    _required("data", LargeBinary),
)

summaries = Table(
    "sendledger_summaries",
    metadata,
    Column("run_id", BigInteger, primary_key=True),
    Column("digest", Text, primary_key=True),  # Of the group, its data and the pinned settings.
    Column("plan_id", Text),  # The latest of the run's plans to use it.
    Column("verdict", Text),  # None while the call is in flight.
    Column("reason", Text),
    Column("text", Text),
    Column("model", Text),
    _required("tokens", BigInteger, "0"),
    Column("lease_until", Double),
    Index("sendledger_summaries_digest", "digest"),
)

summary_usage = Table(
    "sendledger_summary_usage",
    metadata,
    Column("run_id", BigInteger, primary_key=True, autoincrement=False),
    _required("tokens", BigInteger),  # Spent, or reserved for a call.
)

messages = Table(
    "sendledger_messages",
    metadata,
    Column("seq", Serial, primary_key=True),
    # What was intended
    _required("id", Text),  # Derived from the key, so this also keeps keys unique.
    _required("key", Text),
    _required("fingerprint", Text),
    _required("recipient", Text),
    _required("recipient_count", Integer),
    _required("subject", Text),
    _required("size", Integer),
    _required("revision", Integer, "1"),
    Column("origin", Text),
    Column("run_id", BigInteger),
    Column("sealed_with", Text),
    _required("channel", Text),
    _required("lane", Text),
    _required("provider", Text),
    Column("on_unknown", Text),
    Column("max_attempts", Integer),
    _required("created_at", Double),
    _required("expires_at", Double),
    # Where it stands
    _required("state", Text),
    Column("reason", Text),
    Column("detail", Text),
    Column("due_at", Double),
    Column("cancelled_at", Double),
    Column("redriven_at", Double),
    Column("finished_at", Double),
    Column("accepted_at", Double),
    Column("provider_id", Text),
    # What became of it afterwards
    Column("delivery", Text),
    Column("delivery_raw", Text),
    Column("observed_at", Double),
    Column("poll_at", Double),
    # The latest attempt. It is committed here before the call, and goes to `attempts` after it.
    _required("attempts", Integer, "0"),
    _required("failures", Integer, "0"),
    Column("started_at", Double),
    Column("provider_type", Text),
    Column("lease_id", BigInteger),
    Column("lease_until", Double),
    # Doubt
    _required("in_doubt", Boolean, "false"),
    _required("resend_allowed", Boolean, "false"),
    Column("key_used_at", Double),
    Column("settled_at", Double),
    UniqueConstraint("id"),
    CheckConstraint(f"state IN {STATES}", name="state"),
    CheckConstraint(f"lane IN {LANES}", name="lane"),
    CheckConstraint(f"(state IN {FINAL_STATES}) = (finished_at IS NOT NULL)", name="finished"),
    CheckConstraint("(state = 'sending') = (lease_until IS NOT NULL)", name="leased"),
    CheckConstraint("state <> 'unknown' OR in_doubt", name="doubt"),
    CheckConstraint("state <> 'dead' OR NOT in_doubt", name="certain"),
    _partial("messages_due", "provider", "lane", "due_at", where=CLAIMABLE),
    _partial("messages_expiry", "expires_at", where=WAITING),
    _partial("messages_unsent", "state", "run_id", where=UNSENT),
    _partial("messages_finished", "finished_at", where="finished_at IS NOT NULL"),
    _partial("messages_poll", "provider", "poll_at", where=TO_POLL),
    _partial("messages_run", "run_id", where="run_id IS NOT NULL"),
)

contents = Table(
    "sendledger_contents",
    metadata,
    Column("seq", Serial, primary_key=True, autoincrement=False),
    _required("sealed", Boolean),
    _required("data", LargeBinary),
    _partial("contents_sealed", "seq", where="sealed"),
)

recipients = Table(
    "sendledger_recipients",
    metadata,
    Column("seq", BigInteger, primary_key=True),
    Column("address", Text, primary_key=True),
    Column("refusal", Text),  # Set when the others were accepted and this one was not.
    Index("sendledger_recipients_address", "address"),
    _partial("recipients_refused", "seq", where="refusal IS NOT NULL"),
    sqlite_with_rowid=False,
)

attempts = Table(
    "sendledger_attempts",
    metadata,
    Column("seq", BigInteger, primary_key=True),
    Column("number", Integer, primary_key=True),
    _required("provider", Text),
    _required("started_at", Double),
    _required("ended_at", Double),
    _required("outcome", Text),
    Column("reason", Text),
    Column("detail", Text),
    Column("provider_id", Text),
    _required("late", Boolean, "false"),  # The outcome arrived after the lease had lapsed.
    _partial(
        "attempts_provider_id",
        text(f"(seq / {BLOCK})"),
        "provider_id",
        where="provider_id IS NOT NULL",
    ),
    sqlite_with_rowid=False,
)

observations = Table(
    "sendledger_observations",
    metadata,
    Column("id", Serial, primary_key=True),
    _required("seq", BigInteger),
    _required("at", Double),
    _required("source", Text),
    _required("status", Text),
    Column("raw", Text),  # The provider's own word for it.
    Column("happened_at", Double),
    Column("event_id", Text),
    Column("detail", Text),
    Column("provider_id", Text),
    UniqueConstraint("seq", "event_id"),
    _partial("observations_provider_id", "provider_id", where="provider_id IS NOT NULL"),
)

early_events = Table(
    "sendledger_early_events",
    metadata,
    Column("id", Serial, primary_key=True),
    _required("at", Double),
    _required("provider", Text),
    _required("provider_id", Text),
    _required("event", Text),
    Index("sendledger_early_events_at", "at"),
)

suppressions = Table(
    "sendledger_suppressions",
    metadata,
    Column("address", Text, primary_key=True),
    Column("scope", Text, primary_key=True),
    _required("reason", Text),
    Column("detail", Text),
    _required("created_at", Double),
    Column("seq", BigInteger),  # The message that caused it, if one did.
    sqlite_with_rowid=False,
)

reset_requests = Table(
    "sendledger_reset_requests",
    metadata,
    Column("id", Text, primary_key=True),
    _required("created_at", Double),
    _required("method", Text),
    _required("address_digest", Text),
    Column("sealed_with", Text),
    Column("sealed_address", LargeBinary),  # As typed; erased once decided.
    Column("due_at", Double),
    _required("failed_look_ups", Integer, "0"),
    Column("decision", Text),
    Column("decided_at", Double),
    Column("detail", Text),
    Column("user_id", Text),
    Column("attempt", Integer),  # Its number among the account's requests in the cap's period.
    Column("message_id", Text),
    Index("sendledger_reset_requests_address", "address_digest"),
    _partial("reset_requests_due", "due_at", where=UNDECIDED),
    _partial("reset_requests_user", "user_id", "decided_at", where="user_id IS NOT NULL"),
    _partial("reset_requests_message", "message_id", where="message_id IS NOT NULL"),
)

reset_accounts = Table(
    "sendledger_reset_accounts",
    metadata,
    Column("user_id", Text, primary_key=True),
    Column("revoked_at", Double),
)

reset_tokens = Table(
    "sendledger_reset_tokens",
    metadata,
    Column("digest", Text, primary_key=True),
    _required("is_code", Boolean),
    _required("request_id", Text),
    _required("user_id", Text),
    _required("address_digest", Text),
    Column("sealed_address", LargeBinary),  # The account's, to look it up again; only while open.
    Column("message_id", Text),
    _required("expires_at", Double),
    Column("consumed_at", Double),
    Column("voided_at", Double),
    Index("sendledger_reset_tokens_request", "request_id"),
    _partial("reset_tokens_open", "user_id", where="sealed_address IS NOT NULL"),
)

limits = Table(
    "sendledger_limits",
    metadata,
    Column("name", Text, primary_key=True),
    _required("used", Double),
    _required("until", Double),
    Index("sendledger_limits_until", "until"),
)

providers = Table(
    "sendledger_providers",
    metadata,
    Column("name", Text, primary_key=True),
    _required("seen_at", Double, "0"),  # When a worker that has this provider was last alive.
    Column("paused_for", Text),
    Column("paused_at", Double),
    Column("reason", Text),
    Column("detail", Text),
    _required("probe_at", Double, "0"),
    _required("probes", Integer, "0"),
    _required("streak", Integer, "0"),
    Column("last_failed", BigInteger),
    _required("hold_until", Double, "0"),
    _required("held_at", Double, "0"),
    _required("holds", Integer, "0"),
    _required("paced_until", Double, "0"),
    _required("look_up_after", Double, "0"),
    _required("poll_after", Double, "0"),
)

tallies = Table(
    "sendledger_tallies",
    metadata,
    Column("hour", BigInteger, primary_key=True),
    Column("run_id", BigInteger, primary_key=True),
    Column("lane", Text, primary_key=True),
    Column("provider", Text, primary_key=True),
    Column("attempts", Integer, primary_key=True),
    _required("total", BigInteger),
    Index("sendledger_tallies_run", "run_id"),
)

counters = Table(
    "sendledger_counters",
    metadata,
    Column("name", Text, primary_key=True),
    Column("subject", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    _required("total", BigInteger),
)

marks = Table(
    "sendledger_marks", metadata, Column("name", Text, primary_key=True), _required("at", Double)
)

incidents = Table(
    "sendledger_incidents",
    metadata,
    Column("id", Text, primary_key=True),
    Column("open_key", Text),  # Its condition and subject, until it has cleared.
    _required("condition", Text),
    _required("subject", Text),
    _required("title", Text),
    _required("opened_at", Double),
    _required("seen_at", Double),
    UniqueConstraint("open_key"),
)

notices = Table(
    "sendledger_notices",
    metadata,
    Column("id", Text, primary_key=True),
    Column("run_id", BigInteger),  # Of a run's summary.
    _required("created_at", Double),
    _required("body", Text),
    Column("due_at", Double),  # The next call to the webhook.
    _required("attempts", Integer, "0"),
    UniqueConstraint("run_id"),
    _partial("notices_due", "due_at", where=UNDECIDED),
)

publications = Table(
    "sendledger_publications",
    metadata,
    Column("seq", Serial, primary_key=True, autoincrement=False),
    _required("lane", Text),
    _required("attempts", Integer),  # The message's, when it was published.
    _required("again_at", Double),
)

usage = Table(
    "sendledger_usage",
    metadata,
    Column("provider", Text, primary_key=True),
    Column("counts_until", BigInteger, primary_key=True),
    _required("recipients", Integer),
)

actions = Table(
    "sendledger_actions",
    metadata,
    Column("id", Serial, primary_key=True),
    _required("at", Double),
    _required("operator", Text),
    _required("action", Text),
    _required("target", Text),
    Column("seq", BigInteger),
    Column("detail", Text),
    _partial("actions_seq", "seq", where="seq IS NOT NULL"),
)

# Applications insert here in their own transactions, so nothing but a repeated key is refused.
# The view `sendledger_outbox_status` reads this table and `messages`.
outbox = Table(
    "sendledger_outbox",
    metadata,
    Column("id", Serial, Identity(), primary_key=True),  # Unlike a serial, it needs no grant.
    Column("key", Text),
    Column("recipient", Text),
    Column("template", Text),
    Column("data", Text),
    Column("subject", Text),
    Column("text", Text),
    Column("html", Text),
    Column("options", Text),
    Column("inserted_at", Double),  # Each database has its own spelling of the default, now.
    Column("needs_secret_key", Boolean),
    Column("taken_at", Double),
    Column("message_id", Text),
    UniqueConstraint("key"),
    _partial("outbox_untaken", "id", where=UNTAKEN),
    sqlite_autoincrement=True,
)
