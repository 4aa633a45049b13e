"""Infrai's cron routes, from its documents and public examples."""

import re
import uuid
from urllib.parse import urlsplit

from tests.support.vendors.base import Refused
from tests.support.vendors.infrai import TEXT, InfraiApi, failure, success

_ROUTES = {
    "list": ("GET", "/v1/cron/list"),
    "pause": ("POST", "/v1/cron/pause/{id}"),
    "resume": ("POST", "/v1/cron/resume/{id}"),
    "delete": ("DELETE", "/v1/cron/delete/{id}"),
}


class InfraiCron(InfraiApi):
    """It keeps jobs and fires none: a test takes a job's `target` to a server of its own."""

    send_path = "/v1/cron/create"
    status_path = "/v1/cron/get/{id}"
    params = {  # noqa: RUF012
        "type": "object",
        "required": ["cron_expr", "task"],
        "properties": dict.fromkeys(
            ("name", "cron_expr", "task", "timezone", "idempotency_key"), TEXT
        ),
    }

    def __init__(self):
        super().__init__()
        self.jobs = {}
        #: Our field to the listing's name for it. Sources disagree, so a test may change it.
        self.spelling = {name: name for name in ("name", "cron_expr", "task", "timezone")}
        self.id_key = "job_id"
        self._replies = {}
        for name, (method, path) in _ROUTES.items():
            entry = {"id": f"cron.{name}", "method": method, "path": path, "available": True}
            self.capabilities[entry["id"]] = entry

    def add(self, **fields):
        id = f"job_{uuid.uuid4().hex[:12]}"
        self.jobs[id] = {"timezone": "UTC", "enabled": True, **fields}
        return id

    def target(self, report):
        """The path and query that the report's one job calls."""
        [url] = [job["task"] for job in self.jobs.values() if f"/{report}/" in job["task"]]
        return "{0.path}?{0.query}".format(urlsplit(url))

    def routes(self):
        return super().routes() | {
            ("POST", self.send_path): self._create,
            _ROUTES["list"]: lambda _: success({"items": [*map(self._shown, self.jobs)]}),
            _ROUTES["pause"]: lambda call: self._enable(call, False),
            _ROUTES["resume"]: lambda call: self._enable(call, True),
            _ROUTES["delete"]: self._delete,
        }

    def _create(self, call):
        """A known key gets its first answer again, even if that job is gone."""
        key = self.idempotency_key(call)
        if not key:
            return failure(400, "IDEMPOTENCY_KEY_REQUIRED", retryable=False)
        if key not in self._replies:
            body = self.fields(call)
            if len(body["cron_expr"].split(" ")) != 5 or re.search(r"\bL\b", body["cron_expr"]):
                return failure(400, "INVALID_ARGUMENT", retryable=False)
            self._replies[key] = call.body, self._shown(self.add(**body))
        first, data = self._replies[key]
        return success(data) if first == call.body else self.conflict()

    def _enable(self, call, enabled):
        self.jobs[self._id(call)]["enabled"] = enabled
        return success({})

    def _delete(self, call):
        del self.jobs[self._id(call)]
        return success({})

    def _id(self, call):
        if call.match["id"] not in self.jobs:
            raise Refused(failure(404, "NOT_FOUND", retryable=False))
        return call.match["id"]

    def _shown(self, id):
        job = self.jobs[id]
        fields = {theirs: job.get(ours) for ours, theirs in self.spelling.items()}
        return {self.id_key: id, "enabled": job["enabled"], **fields}
