"""Protections that can be taken out, to show that the histories notice. See `mutations.py`.

Each edit is a file under `src/sendledger`, a text that is in it once, and what replaces that text.
"""

_MACHINE = "core/state_machine.py"

FIXES = {
    "restored-outbox-rows": [("outbox/taking.py", "    if restored:\n", "    if False:\n")],
    "restored-dead-letters": [
        (_MACHINE, 'state in ("sent", "cancelled") or', 'state in ("sent", "cancelled", "dead") or')
    ],
    "abandoned-correction": [
        (
            "admin/runs.py",
            "    if not (latest.built_at or latest.cancelled_at or latest.revision > 1):\n",
            "    if not (latest.built_at or latest.cancelled_at):\n"
            "        if latest.revision > 1:\n"
            "            return latest\n",
        )
    ],
    "unchanged-unknown-copy": [("reports/build.py", "batch.kept += ", "_ = ")],
    "uncommitted-claim": [
        ("ledger/reports/corrections.py", '(*WAITING_STATES, "sending")', '("sending")'),
        ("ledger/reports/corrections.py", "    if lock:\n", "    if False:\n"),
    ],
    "cancel-through-correction": [
        # An erasure leaves the same mark, and goes on being honoured.
        (
            "reports/corrections.py",
            "if copy.cancelled_at or copy.erased_at:",
            "if copy.cancelled_at == 1:",
        ),
        (
            _MACHINE,
            'cancelled_at=message.cancelled_at or now)\n    if message.state in ("sending", ',
            'cancelled_at=1)\n    if message.state in ("sending", ',
        ),
    ],
    "address-through-correction": [
        ("reports/corrections.py", "_changed_addresses(tx, run, {*own, *copied})", "{}")
    ],
    "final-cancel": [
        (_MACHINE, "else None\n    if message.cancelled_at:\n", "else None\n    if False:\n"),
        (
            _MACHINE,
            "elif message.cancelled:",
            "elif message.cancelled and not message.cancelled_at:",
        ),
        (_MACHINE, "redriven_at=now,", "redriven_at=now, cancelled_at=None,"),
    ],
    "doubt-through-resend": [(_MACHINE, "resend_allowed=message.in_doubt,", "in_doubt=False,")],
    "erasure-during-take": [("ledger/messages/outbox.py", " if erased == was_erased[id]", "")],
    "redrive-when-suppressed": [
        (_MACHINE, "elif message.suppression_stands and", "elif False and")
    ],
    "suppression-by-a-person": [
        ("ledger/shared/suppressions.py", "where=takes_over", "where=false()")
    ],
    "unsubscribe-link": [("reports/unsubscribe.py", "if not is_ours:", "if True:")],
    "reserved-keys": [
        ("core/flow_keys.py", "_RESERVED.match(key) is not None", "False"),
        ("ledger/messages/intake.py", "        added |= _insert(tx, displaced)\n", ""),
    ],
    "clock-and-rates": [
        ("delivery/clock_watch.py", "if latest > tx.now + TOLERANCE else 0", "if False else 0")
    ],
    "clock-and-schedules": [
        (
            "reports/scheduling/scheduler.py",
            "    if not known.expression:\n        return False",
            "    if True:\n        return False",
        )
    ],
    "too-many-recipients": [
        (_MACHINE, "if policy.daily_quota and message.recipient_count >", "if False and 0 >"),
        ("ledger/messages/claims.py", "elif 0 < left < count:", "elif False:"),
    ],
    "year-9999": [
        ("delivery/options.py", "and moment >= _LATEST", "and False"),
        ("core/text.py", "min(max(time, _FIRST_SECOND), _LAST_SECOND)", "time"),
    ],
    "forgotten-correction": [("admin/restore.py", "hold_built(tx, at_risk)", "hold_built(tx, ())")],
    # The send loop's own.
    "lease-fence": [(_MACHINE, "if message.lease_id != event.lease_id:", "if False:")],
    "look-up-delay": [(_MACHINE, " and event.began > settled_at\n", "\n")],
    "key-window": [(_MACHINE, "now < message.key_used_at + policy.key_window - margin", "True")],
}
