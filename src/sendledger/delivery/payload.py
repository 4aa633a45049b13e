"""A message as JSON, for `sendledger send --file` and for callers in other languages."""

import base64
import json
import re
import string
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import (
    AliasChoices,
    AwareDatetime,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
)

from sendledger.core import tags
from sendledger.core.address import is_national, is_number
from sendledger.core.errors import InvalidMessage
from sendledger.core.json_input import ClosedModel, at_most, parse_json
from sendledger.core.message import Attachment, Email, Lane, OnUnknown, Sms
from sendledger.core.setting_types import parse_duration
from sendledger.core.text import one_line, suggestion
from sendledger.core.validation import (
    MAX_ALTERNATIVES,
    MAX_ATTACHMENTS,
    MAX_HEADERS,
    MAX_RECIPIENTS,
)
from sendledger.delivery.context import DeliveryContext
from sendledger.delivery.options import Options
from sendledger.delivery.preparing import Preparer
from sendledger.ledger.messages.intake import NewMessage

_OF_BOTH = ("text", "sender", "template", "data", "language", "locale")
_OF_EMAIL = ("subject", "html", "cc", "bcc", "reply_to", "headers", "attachments", "alternatives")
_SHOWN_PROBLEMS = 5
_WITHOUT_SPACES = str.maketrans("", "", string.whitespace)


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else [] if value is None else value


def _from_base64(value: object) -> bytes:
    try:
        if isinstance(value, str):  # Line breaks are usual; other stray characters mean damage.
            return base64.b64decode(value.translate(_WITHOUT_SPACES), validate=True)
    except ValueError:
        pass
    raise ValueError("It must be the file's bytes in base64.")


def _moment(value: object) -> datetime:
    """Never a number, which could be seconds or milliseconds."""
    try:
        if isinstance(value, str) and (moment := datetime.fromisoformat(value)).tzinfo:
            return moment
    except ValueError:
        pass
    raise ValueError('It must be a time with its zone, such as "2030-01-31T06:00:00Z".')


def _moment_or_duration(value: object) -> datetime | float:
    is_moment = isinstance(value, str) and re.match(r"\d{4}-", value)
    return _moment(value) if is_moment else parse_duration(value)


Addresses = Annotated[
    list[str],
    at_most(MAX_RECIPIENTS, "addresses"),
    BeforeValidator(_listed, json_schema_input_type=str | list[str]),
]
Alternatives = Annotated[dict[str, str], at_most(MAX_ALTERNATIVES, "alternatives")]
Headers = Annotated[dict[str, str], at_most(MAX_HEADERS, "headers")]
Tags = Annotated[list[str], at_most(tags.MAX_TAGS, "tags")]
Metadata = Annotated[dict[str, Any], at_most(tags.MAX_FIELDS, "fields")]
Moment = Annotated[AwareDatetime, BeforeValidator(_moment)]
Expiry = Annotated[float | datetime, BeforeValidator(_moment_or_duration, str | float)]


class _Closed(ClosedModel):
    model_config = ConfigDict(frozen=True)


class AttachmentPayload(_Closed):
    filename: str
    content: Annotated[
        bytes,
        BeforeValidator(_from_base64),
        WithJsonSchema({"type": "string", "contentEncoding": "base64"}),
    ] = Field(repr=False, description="The file's bytes, in base64.")
    content_type: str | None = None
    content_id: str | None = None


Attachments = Annotated[list[AttachmentPayload], at_most(MAX_ATTACHMENTS, "attachments")]


class MessagePayload(_Closed):
    """Checks the shape only. Enqueueing checks addresses, headers and size."""

    to: Addresses
    subject: str | None = Field(default=None, repr=False, description="Unless there is a template.")
    text: str | None = Field(default=None, repr=False)
    html: str | None = Field(default=None, repr=False)
    template: str | None = Field(default=None, description="In place of subject, text and html.")
    data: dict[str, Any] | None = Field(default=None, repr=False, description="Its variables.")
    language: str | None = Field(default=None, description="Of its words, such as `de`.")
    locale: str | None = Field(default=None, description="Of its numbers and dates.")
    cc: Addresses = Field(default_factory=list)
    bcc: Addresses = Field(default_factory=list)
    reply_to: Addresses = Field(default_factory=list)
    sender: str | None = Field(default=None, validation_alias=AliasChoices("sender", "from"))
    headers: Headers = Field(default_factory=dict, repr=False)
    attachments: Attachments = Field(default_factory=list)
    alternatives: Alternatives = Field(
        default_factory=dict, repr=False, description="Further bodies, by content type."
    )
    lane: Lane = "normal"
    send_at: Moment | None = None
    expiry: Expiry | None = None
    on_unknown: OnUnknown | None = None
    max_attempts: int | None = Field(default=None, strict=True)
    sealed: bool = False
    provider: str | None = None
    traceparent: str | None = Field(default=None, description="In place of that header.")
    tags: Tags | None = Field(default=None, description="Your own words to find it by.")
    metadata: Metadata | None = Field(default=None, repr=False, description="Your own fields.")

    @classmethod
    def parse(cls, text: str | bytes) -> Self:
        data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
        try:
            fields = parse_json(data, allow_nan=True)
        except ValueError as error:
            raise InvalidMessage(f"The message {error}") from None
        return cls.from_fields(fields)

    @classmethod
    def from_fields(cls, fields: object) -> Self:
        """Raises `InvalidMessage`, which names the fields at fault and quotes no content."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            problems = map(_explain, error.errors()[:_SHOWN_PROBLEMS])
            raise InvalidMessage(" ".join(problems)) from None

    @property
    def options(self) -> Options:
        return Options(
            lane=self.lane,
            send_at=self.send_at,
            expiry=self.expiry,
            on_unknown=self.on_unknown,
            max_attempts=self.max_attempts,
            sealed=self.sealed,
            provider=self.provider,
            traceparent=self.traceparent,
            tags=self.tags,
            metadata=self.metadata,
        )

    def prepare(self, context: DeliveryContext, key: str) -> NewMessage:
        """Rendered and checked, ready to add. Raises `InvalidMessage`."""
        earlier = () if self.template is None else (self._in_first_release(),)
        return Preparer(context, self.options).prepare(self.message(), key, *earlier)

    def message(self) -> Email | Sms:
        """A phone number in `to` makes it an SMS."""
        shared, own = (
            {name: value for name in names if (value := getattr(self, name)) is not None}
            for names in (_OF_BOTH, _OF_EMAIL)
        )
        to = self.to[0] if len(self.to) == 1 else ""
        if is_number(to) or (is_national(to) and not any(own.values())):
            for name in (name for name, value in own.items() if value):
                raise InvalidMessage(f"An SMS cannot carry `{name}`. Leave it out.")
            return Sms(to=self.to[0], **shared)
        own["attachments"] = [
            Attachment(each.filename, each.content, each.content_type or "", each.content_id)
            for each in self.attachments
        ]
        return Email(to=self.to, **shared, **own)

    def _in_first_release(self) -> bytes:
        """That release also compared blank fields and, in a batch, the key."""
        fields = self.model_dump(exclude=set(Options.__optional_keys__), exclude_defaults=True)
        fields["data"] = self.data or {}
        return json.dumps(fields, sort_keys=True, default=bytes.hex).encode()


def _explain(error: Any) -> str:
    path = [one_line(str(part)[:100]) for part in error["loc"]]
    place = ".".join(path)
    if error["type"] == "missing":
        return f"`{place}` is required."
    if error["type"] == "extra_forbidden":
        if place == "from":
            return "`from` and `sender` are the same field. Give only one."
        model = AttachmentPayload if len(path) > 1 else MessagePayload
        return f"`{place}` is not a field. {suggestion(path[-1], model.model_fields)}"
    if error["type"] in ("model_type", "dict_type"):
        return f"`{place}` must be a JSON object." if place else "It must be a JSON object."
    problem = error["msg"].removeprefix("Value error, ").removesuffix(".")
    return f"`{place}`: {problem}." if place else f"{problem}."
