"""The options with which a message is enqueued, and their checks."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, TypedDict, get_args

from sendledger.core.errors import InvalidMessage
from sendledger.core.message import (
    LANES,
    Lane,
    OnUnknown,
)
from sendledger.core.setting_types import parse_duration
from sendledger.core.text import suggestion

#: Programs use the ends of the calendar to mean "never" and "not set". Neither is a real time.
_EARLIEST, _LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)


class Options(TypedDict, total=False):
    """How a message is sent. None of it is compared when a key is enqueued again."""

    lane: Lane
    send_at: datetime | None
    #: A moment, or a duration counted from when the message is first due.
    expiry: datetime | timedelta | float | str | None
    on_unknown: OnUnknown | None
    max_attempts: int | None
    #: The content holds a token or code: encrypt it, never show it, and wipe it when done.
    sealed: bool
    provider: str | None
    #: The W3C trace context that attempts link to. The default is the current span's.
    traceparent: str | None
    #: The application's own notes. They come back in status and events, and lists filter by them.
    tags: Sequence[str] | None
    metadata: Mapping[str, Any] | None


def check_send_at(send_at: datetime) -> None:
    if send_at is None:
        raise InvalidMessage("`send_at` must be a datetime with a time zone.")
    check_options({"send_at": send_at})


def check_options(options: Options) -> None:
    for name in options.keys() - Options.__optional_keys__:
        raise TypeError(f"{name!r} is not an option. {suggestion(name, Options.__optional_keys__)}")
    for name, choices in (("lane", LANES), ("on_unknown", get_args(OnUnknown))):
        value = options.get(name, choices[0])
        if value not in choices and (value is not None or name == "lane"):
            raise InvalidMessage(f"`{name}` cannot be {value!r}. {suggestion(str(value), choices)}")
    limit = options.get("max_attempts")
    if limit is not None and not (isinstance(limit, int) and 1 <= limit <= 1000):
        raise InvalidMessage("`max_attempts` must be a whole number from 1 to 1000.")
    send_at, expiry = options.get("send_at"), options.get("expiry")
    for name, moment in (("send_at", send_at), ("expiry", expiry)):
        if isinstance(moment, datetime) and moment.utcoffset() is None:
            raise InvalidMessage(f"`{name}` has no time zone. Add one, such as `datetime.UTC`.")
        if isinstance(moment, datetime) and moment >= _LATEST:
            raise InvalidMessage(f"`{name}` is too far ahead. Give a time before the year 9999.")
    if send_at is not None and not isinstance(send_at, datetime):
        raise InvalidMessage("`send_at` must be a datetime with a time zone.")
    if isinstance(expiry, datetime):
        if expiry <= _EARLIEST:
            raise InvalidMessage(
                "`expiry` is not after the start of 1970. Give a time to come, or leave it out."
            )
        if send_at and expiry <= send_at:
            raise InvalidMessage("`expiry` is not after `send_at`, so the message could never go.")
    elif expiry is not None:
        try:
            parse_duration(expiry)
        except ValueError as error:
            raise InvalidMessage(f"`expiry`: {error}") from None
