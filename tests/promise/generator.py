"""Random steps. Each history draws on only a few topics, so that their steps meet often.

Like an operator, it reads the lists to aim each action at a message that the action may change.
"""

from sendledger.core.setting_types import DAY, HOUR
from sendledger.reports.entry import Entry
from sendledger.reports.keys import slot_of
from tests.promise.deployment import LEASE, QUOTA, Setup
from tests.promise.provider import KEY_WINDOW, KINDS, REPLIES, SEARCH_LAG

DAYS = ("2031-03-03", "2031-03-04")
WAITS = (5, LEASE + 1, LEASE + 1, 200, SEARCH_LAG + 3 * LEASE, KEY_WINDOW - 900, DAY + HOUR)
SOURCES = (["enqueue"], ["outbox"], ["reports"], ["reports"], ["reports"], ["enqueue", "reports"])
#: How likely each is to be part of a history.
TOPICS = {
    "crashes": 0.5,
    "evidence": 0.4,
    "cancels": 0.4,
    "redrives": 0.6,
    "resolutions": 0.5,
    "suppressions": 0.35,
    "erasures": 0.25,
    "restores": 0.25,
    "steering": 0.25,
    "clocks": 0.12,
    "limits": 0.2,
    "odd_input": 0.2,
    "schedules": 0.25,
}


class Generator:
    def __init__(self, random):
        self.random, self.pick = random, random.choice
        self.sources = self.pick(SOURCES)
        self.topics = [name for name, chance in TOPICS.items() if random.random() < chance]
        self.replies = [
            "accepted",
            self.pick(["taken, no reply", "lost", "taken, no reply"]),
            self.pick(["refused", "no such mailbox"]),
            *random.sample(sorted(REPLIES), 2),
        ]
        limited = "limits" in self.topics
        self.setup = Setup(
            provider=self.pick(["plain", *KINDS]),
            on_unknown=self.pick(["check", "check", "check", "hold", "resend"]),
            approval=self.pick(["never", "always"]) if "steering" in self.topics else "never",
            rate="4/minute" if "clocks" in self.topics or (limited and self._coin()) else None,
            quota=limited,
        )
        self._keys = 0

    def steps(self, history, count):
        self.history = history
        if "odd_input" in self.topics:
            yield from self.odd_input()
        for source in self.sources:
            yield from [("run", DAYS[0])] if source == "reports" else self._new(source, 2)
        for _ in range(count):
            yield from getattr(self, self.pick(["work", "work", *self.sources, *self.topics]))()

    def work(self):
        worker = self._worker()
        if self._coin(0.3):
            yield "wait", self.pick(WAITS)
        if self._coin(0.2):
            yield ("sweep",)
        if "outbox" in self.sources and self._coin():
            yield ("take_outbox",)
        if any(not (run.built_at or run.cancelled_at) for run in self.history.judge.runs.values()):
            yield "build", worker, self.pick([1, 1, 4])
        if self._listed("unknown") and self.history.provider.can_look_up:
            yield "look_up", worker, self.pick(["answered"] * 4 + ["slow", "unanswered"])
        if self._listed("held") and self.setup.approval == "always" and self._coin():
            yield "steer", self._period(), "approve"
        yield "send", worker, *self._replies()

    def crashes(self):
        """A worker gets part of the way, and then freezes or dies."""
        yield from self._supply()
        worker = self._worker()
        fate = self.pick(
            ["done", "done", "done", "done", "reply lost", "reply lost", "rolled back"]
        )
        yield "commit", worker, self.pick([1, 2, 3]), fate
        if self._coin(0.7):
            yield "call", worker, *self._replies()
            if self._coin(0.3):
                yield "commit", worker, 2, self.pick(["reply lost", "rolled back"])
        if self._coin(0.3):
            yield "crash", worker
        if self._coin(0.7):
            yield "wait", self.pick(WAITS)
            yield "send", 1 - worker, *self._replies()

    def enqueue(self):
        if (known := self._listed()) and self._coin(0.2) and not (again := self.pick(known)).report:
            yield "enqueue", again.key, [self._address()]
        else:
            yield from self._new("enqueue", 1)

    def outbox(self):
        yield from self._new("outbox", 1)

    def reports(self):
        if self._coin(0.12):
            yield self._maybe_killed(("run", self.pick(DAYS)))
            return
        for _ in range(self.pick([0, 1, 1, 2])):
            yield "edit", self.pick("abc"), self.pick(["figure"] * 6 + ["address", "remove"])
        step = "correct", self._period()
        if self._coin(0.25):
            yield from self._during_a_claim(step)
        elif self._coin(0.15):
            yield "overlap", self.random.randint(1, 8), step, ("send", 0, *self._replies())
        else:
            yield self._maybe_killed(step)

    def evidence(self):
        if copies := self.history.provider.copies:
            status = self.pick(["delivered", "delivered", "bounced", "complained"])
            yield "webhook", self.random.randrange(len(copies)), status

    def cancels(self):
        for key in self._target("held", "queued", "retrying", "sending", "unknown", "dead"):
            yield from self._now_or_during_a_claim(("cancel", key))

    def schedules(self):
        """An application moves or cancels its own mail, perhaps after a backup."""
        step = "insert" if "outbox" in self.sources else "enqueue"
        key, forgets = f"k{self._number()}", self._coin(0.4)
        yield step, key, [self._address()], "normal", "later"
        yield from [("back_up",)] if forgets else ()
        yield from [("take_outbox",)] if step == "insert" else ()
        for each in [key, *self._target("queued", "retrying", "sending", "unknown")]:
            if self._coin(0.3):
                yield "cancel_by_key", each
            else:
                yield "reschedule", each, self.pick([0, 0, 600, 3 * HOUR])
            yield from self.work()
        if forgets:
            yield ("restore",)
            yield from [("reschedule", key, self.pick([0, 3 * HOUR]))] if self._coin(0.3) else ()

    def redrives(self):
        yield from self._trouble()
        for key in self._target("dead", "suppressed", "unknown"):
            message = self.history.judge.messages[key]
            if self._coin(0.7 if message.report and message.state == "dead" else 0.2):
                name = message.to.partition("@")[0] if "@" in message.to else "x"
                fresh = f"{name}2" if len(name) == 1 else f"{name}{self._number()}"
                yield "redrive", key, self._coin(0.2), f"{fresh}@example.com"
            else:
                yield "redrive", key, self._coin(0.4)
            if self._coin(0.7):
                yield "send", self._worker(), self.pick(["accepted", *self._replies()])
                yield from self.unsubscribes() if self._coin(0.3) else ()

    def resolutions(self):
        yield from self._trouble()
        for key in self._target("unknown", "unknown", "dead"):
            yield "resolve", key, self.pick(["resend"] * 3 + ["sent", "not_sent", "drop"])

    def unsubscribes(self):
        if "reports" in self.sources and (copies := self.history.provider.copies):
            recent = max(0, len(copies) - self.pick([1, 1, 1, 2, 3]))
            yield "unsubscribe", recent, self.pick(["body", "header"])

    def suppressions(self):
        yield from self._trouble() if self._coin() else ()
        if self._coin(0.25):
            yield from self.unsubscribes()
        elif self._coin(0.75):
            scope = self.pick(["all", "all", "all", "non-urgent", "bulk"])
            yield from self._now_or_during_a_claim(("suppress", self._address(), scope))
        else:
            yield "lift", self._address()

    def erasures(self):
        step = "erase", self._address()
        if "outbox" not in self.sources:
            yield from self._now_or_during_a_claim(step)
            return
        yield "insert", f"k{self._number()}", self.random.sample([step[1], "z@example.com"], 2)
        take = ("take_outbox",)
        yield self.pick([step, ("overlap", 1, take, step), ("overlap", 2, step, take)])

    def restores(self):
        """A backup, a few moves that the ledger will forget, and usually the restore."""
        if not self.history.backup or self._coin(0.7):
            yield from self.outbox() if "outbox" in self.sources else ()
            yield ("back_up",)
        for _ in range(self.pick([1, 2])):
            yield from getattr(self, self.pick(["work", "redrives", "redrives", *self.sources]))()
            yield from self.work() if self._coin() else ()
        if self._coin(0.8):
            yield ("restore",)

    def steering(self):
        if "reports" in self.sources and self._coin(0.85):
            action = self.pick(["approve", "approve", "pause", "resume", "resume", "cancel"])
            yield from self._now_or_during_a_claim(("steer", self._period(), action))
        else:
            yield ("resume_provider" if self.history.decided.provider_paused else "pause_provider",)

    def clocks(self):
        yield ("clock_right" if self.history.clock.error else "clock_ahead",)
        if self._coin():
            yield ("tick",)

    def limits(self):
        size = self.pick([3, QUOTA - 1, QUOTA, QUOTA + 1])
        crowd = [f"guest{number}@example.com" for number in range(size)]
        if self._keys < 8:
            yield "enqueue", f"k{self._number()}", crowd, self.pick(["normal", "normal", "urgent"])

    def odd_input(self):
        step, owner = self.pick(["enqueue", "insert"]), self.pick("abc")
        if "reports" in self.sources and self._coin(0.7):
            slot = slot_of(Entry(owner, f"{owner}@example.com", "", None))
            key = f"daily/{self.pick([DAYS[0], *DAYS])}/r{self.pick([1, 1, 2])}/{slot}"
            yield step, key, ["z@example.com"]
        else:
            yield step, f"k{self._number()}", [self._address()], "normal", "in 9999"
        yield ("take_outbox",)

    def _supply(self):
        """Makes it likely that a worker has something to claim."""
        if not self._listed("queued"):
            yield from getattr(self, self.pick(self.sources))()
            yield from [("take_outbox",)] if "outbox" in self.sources else ()

    def _trouble(self):
        """Makes it likely that an operator has something to act on."""
        if not self._listed("dead", "unknown"):
            failures = ["no such mailbox", "no such mailbox", "refused", "taken, no reply", "lost"]
            yield "send", self._worker(), *self.random.sample(failures, 3)

    def _new(self, source, count):
        for _ in range(count):
            addresses = [f"{name}@example.com" for name in self.random.sample("abc", 3)]
            yield (
                "insert" if source == "outbox" else "enqueue",
                f"k{self._number()}",
                addresses[: self.pick([1, 1, 1, 2, 3])],
                self.pick(["normal", "normal", "urgent"]),
                self.pick(["now"] * 5 + ["later", "soon or never"]),
            )

    def _maybe_killed(self, step):
        return ("killed", self.random.randint(2, 9), step) if self._coin(0.35) else step

    def _now_or_during_a_claim(self, step):
        yield from self._during_a_claim(step) if self._coin(0.25) else [step]

    def _during_a_claim(self, step):
        worker = self._worker()
        yield "commit", worker, 2, "done", step
        yield "send", worker, *self._replies()

    def _target(self, *states):
        """One key, or none. Now and then its state is one that the action should refuse."""
        fitting = self._listed() if self._coin(0.15) else self._listed(*states)
        return [self.pick(fitting).key] if fitting else []

    def _listed(self, *states):
        found = self.history.judge.messages.values()
        named = [each for each in found if not each.key.startswith("outbox/")]  # Those are random.
        return [each for each in named if not states or each.state in states]

    def _address(self):
        listed = self._listed("dead", "unknown") if self._coin() else self._listed()
        shown = [address for each in listed for address in each.to.split(", ") if "@" in address]
        return self.pick(shown or ["a@example.com"])

    def _period(self):
        return self.pick([period for _, period, _ in self.history.judge.runs] or DAYS)

    def _replies(self):
        return [self.pick(self.replies) for _ in range(self.pick([1, 2, 3]))]

    def _worker(self):
        return self.pick([0, 1])

    def _number(self):
        self._keys += 1
        return self._keys

    def _coin(self, chance=0.5):
        return self.random.random() < chance
