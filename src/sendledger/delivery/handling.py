"""The `X-Sendledger-*` headers, by which a mail gives its own key and options."""

from collections.abc import Iterable
from typing import cast

from sendledger.core.errors import InvalidMessage
from sendledger.core.json_input import parse_json
from sendledger.core.message import Lane
from sendledger.core.text import suggestion
from sendledger.delivery.options import Options

PREFIX = "x-sendledger-"

_NAMES = ("key", "lane", "sealed", "tags", "metadata", "traceparent")
_YES, _NO = ("true", "yes", "1"), ("false", "no", "0")


def is_ours(header: str) -> bool:
    return header.lower().startswith(PREFIX)


def read_headers(headers: Iterable[tuple[str, str]]) -> tuple[str | None, Options]:
    """The key, if one is given, and only those options that are."""
    ours: dict[str, str] = {}
    for name, value in headers:
        if not is_ours(name):
            continue
        # A mistyped `Sealed` would leave a secret readable.
        if (short := name.lower().removeprefix(PREFIX)) not in _NAMES:
            raise InvalidMessage(f"{name!r:.80} is not a known header. {suggestion(short, _NAMES)}")
        if ours.setdefault(short, value.strip()) != value.strip():
            raise InvalidMessage(f"The {name} header is given twice. Keep one.")
    options = Options()
    if "lane" in ours:
        options["lane"] = cast(Lane, ours["lane"].lower())
    if "sealed" in ours:
        if ours["sealed"].lower() not in _YES + _NO:
            raise InvalidMessage("The X-Sendledger-Sealed header must be 'true' or 'false'.")
        options["sealed"] = ours["sealed"].lower() in _YES
    if "traceparent" in ours:
        options["traceparent"] = ours["traceparent"]
    if "tags" in ours:
        options["tags"] = [tag for each in ours["tags"].split(",") if (tag := each.strip())]
    if "metadata" in ours:
        try:
            options["metadata"] = parse_json(ours["metadata"].encode(errors="replace"))
        except ValueError as error:
            raise InvalidMessage(f"The X-Sendledger-Metadata header {error}") from None
    return ours.get("key"), options
