"""Checking our requests against the schemas that Infrai's discovery routes publish."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from sendledger.core.finding import Finding
from sendledger.core.outcome import NoAnswer
from sendledger.providers.http_client import Reply, Request
from sendledger.providers.infrai import api

Ask = Callable[[Request], Awaitable[Reply | NoAnswer]]
Json = dict[str, Any]

# Where in a capability its request is described is not documented.
_PLACES = ("request_schema", "input_schema", "params", "parameters", "request", "requestBody")
_WRAPPERS = ("body", "request", "schema", "json_schema", "content", "application/json")
_TYPES = ("string", "integer", "number", "boolean", "array", "object")
_MAX_DEPTH = 5


class Sample(NamedTuple):
    """A request as we would make it. It is compared, and never sent."""

    method: str
    path: str
    body: Mapping[str, Any] | None = None

    def __str__(self) -> str:
        return f"{self.method} {self.path}"


async def check_samples(ask: Ask, samples: Sequence[Sample]) -> list[Finding]:
    """At least one finding for each sample, or a single warning if discovery cannot be read."""
    index = await _fetch(ask, "/v1/discovery")
    if isinstance(index, NoAnswer):
        return [_cannot_tell("Our requests", index.detail)]
    capabilities = api.records_in(index, "capabilities")
    if not capabilities:
        return [_cannot_tell("Our requests", "it lists no capabilities")]
    return [each for sample in samples for each in await _check(ask, capabilities, sample)]


async def _check(ask: Ask, capabilities: list[Json], sample: Sample) -> list[Finding]:
    entry = next((each for each in capabilities if _describes(each, sample)), None)
    if entry is None:
        return [Finding("problem", f"Infrai does not list {sample}. Upgrade sendledger.")]
    if entry.get("available") is False:
        return [Finding("problem", f"Infrai lists {sample} as unavailable. Ask Infrai why.")]
    if sample.body is None:
        return [Finding("ok", f"Infrai lists {sample}.")]
    detail = await _fetch(ask, "/v1/discovery/" + quote(str(entry.get("id")), safe=""))
    if isinstance(detail, NoAnswer):
        return [_cannot_tell(sample, detail.detail)]
    findings = []
    if "idempotency_key" in sample.body and (entry | detail).get("idempotent") is False:
        text = f"Infrai says that {sample} is not idempotent, so a retry may repeat it."
        findings.append(Finding("problem", f"{text} Ask Infrai before relying on it."))
    schemas = (_schema_in(detail.get(place), _MAX_DEPTH) for place in _PLACES)
    if schema := next(filter(None, schemas), None):
        return [*findings, _compare(sample, dict(sample.body), schema)]
    return [*findings, _cannot_tell(sample, "its parameters are in a layout that we do not know")]


async def _fetch(ask: Ask, path: str) -> Json | NoAnswer:
    reply = await ask(Request("GET", path, {}))  # Discovery needs no key.
    if isinstance(reply, NoAnswer):
        return reply
    if not reply.ok or not reply.json or reply.json.get("ok") is False:
        return NoAnswer(f"{path} gave {api.describe(reply):.200}")
    data = api.data_of(reply)
    return data if isinstance(data, dict) else reply.json


def _describes(entry: Json, sample: Sample) -> bool:
    listed = str(entry.get("path")).removeprefix("/v1").split("/")
    ours = sample.path.partition("?")[0].removeprefix("/v1").split("/")
    return (
        str(entry.get("method")).upper() == sample.method
        and len(listed) == len(ours)
        and all(a == b or re.match(r"[{:]", a) for a, b in zip(listed, ours, strict=True))
    )


def _schema_in(node: object, depth: int) -> Json | None:
    """A JSON Schema, from a schema, a list of fields or a table of them, perhaps wrapped."""
    if isinstance(node, list):
        fields = [each for each in api.records_in(node) or [] if each.get("in", "body") == "body"]
        return _schema_of({str(each["name"]): each for each in fields if "name" in each})
    if not isinstance(node, dict) or not depth:
        return None
    if isinstance(node.get("properties"), dict):
        return node
    # `body` is also the name of an SMS's text, so a table of fields is tried first.
    if all(_is_field(each) for each in node.values()):
        return _schema_of(node)
    return next(filter(None, (_schema_in(node.get(key), depth - 1) for key in _WRAPPERS)), None)


def _is_field(node: object) -> bool:
    if not isinstance(node, dict) or "properties" in node:
        return False
    return isinstance(node.get("type"), str | list) or isinstance(node.get("required"), bool)


def _schema_of(fields: Mapping[str, Json]) -> Json | None:
    """A type in words of Infrai's own, such as `string | string[]`, is left unchecked."""
    properties = {
        name: {"type": field["type"]} if field.get("type") in _TYPES else {}
        for name, field in fields.items()
    }
    required = [name for name, field in fields.items() if field.get("required") is True]
    return {"properties": properties, "required": required} if fields else None


def _compare(sample: Sample, body: Json, schema: Json) -> Finding:
    try:
        validator = validator_for(schema, default=Draft202012Validator)
        validator.check_schema(schema)
        # An empty registry, so that no `$ref` is ever fetched.
        errors = list(validator(schema, registry=Registry()).iter_errors(body))
    except (SchemaError, Unresolvable, RecursionError):
        return _cannot_tell(sample, "its schema is not valid, or refers to another document")
    unlisted = sorted(body.keys() - schema["properties"].keys() - {"idempotency_key"})
    remedy = "Upgrade sendledger, or report this."
    for ours, theirs in (("text", "body"), ("body", "text")):
        if ours in unlisted and theirs in schema["properties"] and "html" in body:
            remedy = f'Set `text_field = "{theirs}"`.'
    if errors:
        faults = "; ".join(f"{each.json_path}: {each.message:.200}" for each in errors[:5])
        return Finding("problem", f"{sample} does not fit Infrai's schema: {faults}. {remedy}")
    if unlisted:
        text = f"Infrai's schema for {sample} lacks {', '.join(unlisted)}, which it may ignore."
        return Finding("warning", f"{text} {remedy}")
    return Finding("ok", f"{sample} fits Infrai's schema.")


def _cannot_tell(what: object, why: str) -> Finding:
    text = f"{what} could not be checked against Infrai's discovery: {why}."
    return Finding("warning", f"{text} Try it once for real before relying on it.")
