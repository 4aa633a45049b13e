"""Infrai's queue routes, from its documents and public examples.

    with InfraiQueues() as broker:
        Project(folder, database, queue=broker.settings())

Where the documents are silent it takes the strict reading: a missing queue, a name that exists
and an unknown field are all errors, whose codes are made up.
"""

import json
import threading
import time
import uuid
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile

from tests.support.vendors.base import Refused
from tests.support.vendors.infrai import TEXT, InfraiApi, failure, success

DAY = 86400
MAX_PAYLOAD = 256 * 1024
MAX_DELAY = 7 * DAY
MAX_RETENTION_DAYS = 30
DEDUP_WINDOW = 300
KEY_WINDOW = DAY

NUMBER = {"type": "integer"}
HANDLES = {"queue": TEXT, "message_id": TEXT, "receipt_handle": TEXT}
#: For each action, its required fields and all of its fields.
FIELDS = {
    "create": (
        ["name"],
        dict.fromkeys(("name", "type", "dead_letter_queue"), TEXT)
        | dict.fromkeys(
            ("max_retries", "message_retention_days", "visibility_timeout_default"), NUMBER
        ),
    ),
    "publish": (
        ["queue", "payload"],
        {"queue": TEXT, "payload": {"type": "object"}, "delay_seconds": NUMBER},
    ),
    "consume": (["queue"], {"queue": TEXT, "max_messages": NUMBER, "visibility_timeout": NUMBER}),
    "ack": (["queue"], HANDLES),
    "nack": (["queue"], HANDLES | {"delay_seconds": NUMBER}),
    "push_subscribe": (
        ["queue", "url"],
        {"queue": TEXT, "url": TEXT, "secret": TEXT, "visibility_timeout": NUMBER},
    ),
}
TYPES = {"string": str, "integer": int, "object": dict}


@dataclass
class Entry:
    payload: object
    published_at: float
    visible_at: float
    message_id: str = field(default_factory=lambda: f"msg_{uuid.uuid4().hex}")
    receipt_handle: str | None = None
    deliveries: int = 0
    nacks: int = 0


@dataclass
class Stored:
    """One queue."""

    options: dict
    entries: dict = field(default_factory=dict)  # By message id, oldest first.
    subscriptions: list = field(default_factory=list)
    seen: dict = field(default_factory=dict)  # For FIFO: key to (time, message id).


class InfraiQueues(InfraiApi):
    type = "infrai"
    send_path = "/v1/queue/publish"
    params = {}  # noqa: RUF012

    def __init__(self, *, ignore_delay=False, receipt_handles=False, list_key="messages"):
        super().__init__()
        self.ignore_delay, self.receipt_handles = ignore_delay, receipt_handles
        self.list_key = list_key
        self.max_retries = None  # Overrides what each queue was created with.
        self.queues = {}
        self.capabilities = {f"queue.{action}": _capability(action) for action in FIELDS}
        self._replies = {}
        self._ahead = 0
        self._lock = threading.RLock()

    # What tests use.

    def now(self):
        return time.time() + self._ahead

    def advance(self, seconds):
        self._ahead += seconds

    def entries(self, queue):
        """All that it holds, hidden or not."""
        with self._lock:
            return list(self._stored(queue).entries.values()) if queue in self.queues else []

    def waiting(self, queue):
        return sum(entry.visible_at <= self.now() for entry in self.entries(queue))

    def flush(self, queue):
        with self._lock:
            if queue in self.queues:
                self.queues[queue].entries.clear()

    def delete(self, queue):
        with self._lock:
            del self.queues[queue]

    def add_queue(self, name, **options):
        """As someone else might have, beforehand."""
        with self._lock:
            self.queues[name] = Stored(options)

    def put(self, queue, payload, delay=0):
        with self._lock:
            entry = Entry(payload, self.now(), self.now() + delay)
            self._stored(queue).entries[entry.message_id] = entry
            return entry

    def calls(self, action):
        """The bodies of the POSTs to one route."""
        path = f"/v1/queue/{action}"
        return [call.json for call in list(self.requests) if call.path.startswith(path)]

    # The routes.

    def routes(self):
        return {
            **{("POST", _path(action)): partial(self._post, action) for action in FIELDS},
            ("GET", "/v1/queue/stats/{queue}"): self._stats,
            ("GET", "/v1/discovery"): self._index,
            ("GET", "/v1/discovery/{id}"): self._capability,
        }

    def _stats(self, call):
        with self._lock:
            return success({"messages": len(self._stored(call.match["queue"]).entries)})

    def _post(self, action, call):
        key, request = self.idempotency_key(call), (call.path, call.body)
        if not key:
            return failure(400, "IDEMPOTENCY_KEY_REQUIRED", retryable=False)
        with self._lock:
            until, first, data = self._replies.get(key, (0, None, None))
            if until > self.now():
                return success(data) if first == request else self.conflict()
            data = getattr(self, f"_{action}")(_checked(action, call.json))
            self._replies[key] = (self.now() + KEY_WINDOW, request, data)
            return success(data)

    def _create(self, body):
        if body["name"] in self.queues:
            raise Refused(failure(409, "QUEUE_ALREADY_EXISTS", retryable=False))
        if "dead_letter_queue" in body:
            self._stored(body["dead_letter_queue"])
        _require(body.get("message_retention_days", 1) <= MAX_RETENTION_DAYS)
        self.add_queue(body["name"], **{k: v for k, v in body.items() if k != "name"})
        return {"name": body["name"]}

    def _publish(self, body):
        stored, key = self._stored(body["queue"]), body.get("idempotency_key")
        if len(json.dumps(body["payload"])) > MAX_PAYLOAD:
            raise Refused(failure(413, "PAYLOAD_TOO_LARGE", retryable=False))
        at, message_id = stored.seen.get(key, (0, None))
        if at + DEDUP_WINDOW <= self.now():
            message_id = self.put(body["queue"], body["payload"], _delay(body)).message_id
            if stored.options.get("type") == "fifo":
                stored.seen[key] = (self.now(), message_id)
        return {"message_id": message_id}

    def _consume(self, body):
        stored, now = self._stored(body["queue"]), self.now()
        visible = [entry for entry in stored.entries.values() if entry.visible_at <= now]
        hidden_for = body.get("visibility_timeout") or stored.options["visibility_timeout_default"]
        shown = []
        for entry in visible[: body.get("max_messages", 1)]:
            entry.visible_at = now + hidden_for
            entry.deliveries += 1
            record = {"message_id": entry.message_id, "payload": entry.payload}
            if self.receipt_handles:
                record["receipt_handle"] = entry.receipt_handle = f"rh_{uuid.uuid4().hex}"
            shown.append(record | {"delivery_count": entry.deliveries})
        return {self.list_key: shown}

    def _ack(self, body):
        del self._stored(body["queue"]).entries[self._named(body).message_id]
        return {}

    def _nack(self, body):
        stored, entry, delay = self._stored(body["queue"]), self._named(body), _delay(body)
        entry.nacks += 1
        entry.visible_at = self.now() + (0 if self.ignore_delay else delay)
        allowed = (
            stored.options.get("max_retries") if self.max_retries is None else self.max_retries
        )
        if allowed is not None and entry.nacks > allowed:
            del stored.entries[entry.message_id]
            if (dead := stored.options.get("dead_letter_queue")) in self.queues:
                self.put(dead, entry.payload)
        return {}

    def _push_subscribe(self, body):
        """Only recorded. A test plays the push itself, to its own server on loopback."""
        _require(body["url"].startswith("https://"))
        self._stored(body["queue"]).subscriptions.append(body)
        return {"subscription_id": f"sub_{uuid.uuid4().hex}"}

    def _stored(self, queue):
        if not (stored := self.queues.get(queue)):
            raise Refused(failure(404, "QUEUE_NOT_FOUND", retryable=False))
        oldest = self.now() - stored.options.get("message_retention_days", MAX_RETENTION_DAYS) * DAY
        for entry in list(takewhile(lambda e: e.published_at <= oldest, stored.entries.values())):
            del stored.entries[entry.message_id]
        return stored

    def _named(self, body):
        name = "receipt_handle" if self.receipt_handles else "message_id"
        _require(name in body)
        for entry in self._stored(body["queue"]).entries.values():
            if getattr(entry, name) == body[name]:
                return entry
        raise Refused(failure(404, "MESSAGE_NOT_FOUND", retryable=False))


def _path(action):
    return f"/v1/queue/{action}" + ("/{queue}" if action == "push_subscribe" else "")


def _capability(action):
    required, fields = FIELDS[action]
    params = {"required": required, "properties": fields | {"idempotency_key": TEXT}}
    entry = {"method": "POST", "path": _path(action), "available": True, "idempotent": True}
    return {"id": f"queue.{action}", **entry, "params": params}


def _checked(action, body):
    params = _capability(action)["params"]
    _require(set(params["required"]) <= body.keys() <= params["properties"].keys())
    _require(all(type(v) is TYPES[params["properties"][k]["type"]] for k, v in body.items()))
    return body


def _delay(body):
    _require(0 <= body.get("delay_seconds", 0) <= MAX_DELAY)
    return body.get("delay_seconds", 0)


def _require(condition):
    if not condition:
        raise Refused(failure(400, "INVALID_ARGUMENT", retryable=False))
