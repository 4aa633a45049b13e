"""The store: a folder or an S3-compatible bucket that holds files outside the database."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import SecretStr, StringConstraints, ValidationInfo, field_validator, model_validator

from sendledger.content.compact import digest_of
from sendledger.core.errors import ContentUnavailable, FileLost
from sendledger.core.setting_types import PositiveDuration, Section
from sendledger.core.text import one_line

if TYPE_CHECKING:
    from obstore.store import LocalStore, S3Store

_S3 = re.compile(r"s3://[a-zA-Z0-9][\w.-]+(/[\w.=-]+)*/?")
_READERS = 8
_FORKED = (
    "This process was forked from one that had used the store, so it cannot use it. "
    "Fork before the worker starts, or start the process afresh."
)


class StoreSettings(Section):
    url: str
    """A folder that exists, such as `"/srv/mail-files"`, or a bucket with an optional prefix, such
    as `"s3://harbor-mail/files"`."""
    endpoint: Annotated[str, StringConstraints(pattern=r"^https?://[^\s@?#]+$")] | None = None
    """The URL of an S3-compatible server. The default is Amazon's."""
    region: str | None = None
    """The bucket's region. The default is `AWS_REGION`, or else `us-east-1`."""
    access_key_id: str | None = None
    """Without this and `secret_access_key`, the `AWS_` variables or the host's role are used."""
    secret_access_key: SecretStr | None = None
    """The secret that belongs to `access_key_id`."""
    timeout: PositiveDuration = 30
    """How long one request to a bucket may take, and how long an attempt waits for its files."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str, info: ValidationInfo) -> str:
        if _S3.fullmatch(url):
            return url
        if "://" in (path := url.removeprefix("file://")) or not path.strip():
            raise ValueError("Give a folder, or a bucket as s3://name or s3://name/prefix.")
        return str((info.context or {}).get("folder", Path()) / Path(path).expanduser())

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if bool(self.access_key_id) != bool(self.secret_access_key):
            raise ValueError("Give both `access_key_id` and `secret_access_key`, or neither.")
        if not _S3.fullmatch(self.url) and (self.endpoint or self.region or self.access_key_id):
            raise ValueError("`url` is a folder, which takes no endpoint, region or key.")
        return self


class Store:
    """Every call blocks, and raises `ContentUnavailable` if it fails. None is tried again here."""

    def __init__(self, settings: StoreSettings) -> None:
        self.settings = settings
        self._folder = None if _S3.fullmatch(settings.url) else Path(settings.url)
        #: Until when attempts leave it alone, on the monotonic clock, and why.
        self.rest: tuple[float, str] = (0, "")

    @property
    def readers(self) -> ThreadPoolExecutor:
        """Attempts read in threads of their own, so that a hung store stops no other task."""
        return _readers(os.getpid())

    def put(self, name: str, data: bytes) -> None:
        """The file is durable when this returns."""
        with self._reaching() as store:
            store.put(name, data, use_multipart=False)
            if self._folder:  # obstore renames a file into place, but does not sync it.
                for path in [Path(name), *(Path(name).parents if os.name == "posix" else ())]:
                    _sync(self._folder / path)

    def get(self, name: str, digest: bytes) -> bytes:
        with self._reaching() as store:
            try:
                data = bytes(store.get(name).bytes())
            except FileNotFoundError as error:
                _require_bucket(error)
                raise FileLost(f"{name} is missing from the store {self.settings.url}.") from None
        if digest_of(data) != digest:
            raise FileLost(f"{name} in the store {self.settings.url} is damaged.")
        return data

    def delete(self, name: str) -> None:
        with self._reaching() as store:
            try:
                store.delete(name)
            except FileNotFoundError as error:
                _require_bucket(error)
            # A write that was killed leaves its bytes under this name, which no listing shows.
            if self._folder:
                (self._folder / f"{name}#1").unlink(missing_ok=True)

    def names(self, prefix: str) -> set[str]:
        with self._reaching() as store:
            return {each["path"] for page in store.list(prefix, chunk_size=1000) for each in page}

    @contextmanager
    def _reaching(self) -> Iterator["LocalStore | S3Store"]:
        try:
            # It is never made here: files must not land on the disk under a missing mount.
            if self._folder and not self._folder.is_dir():
                raise NotADirectoryError("there is no such folder")
            if _first_user() != os.getpid():
                raise ContentUnavailable(_FORKED)
            yield self._client
        except ContentUnavailable:
            raise
        except Exception as error:
            raise ContentUnavailable(
                f"The store {self.settings.url} cannot be used: {_cause(error)}. "
                "Check it, and the [store] settings."
            ) from None

    @cached_property
    def _client(self) -> "LocalStore | S3Store":
        try:
            from obstore.store import LocalStore, S3Store
        except ImportError:
            raise ContentUnavailable(
                "[store] needs obstore. Install it with: pip install 'sendledger[store]'"
            ) from None
        if self._folder:
            return LocalStore(self._folder)
        from sendledger.content.store_proxy import proxy_options  # Its imports are slow.

        settings = self.settings
        given: Any = settings.model_dump(exclude={"url", "timeout"}, exclude_none=True)
        if settings.secret_access_key:
            given["secret_access_key"] = settings.secret_access_key.get_secret_value()
        options: Any = {
            "allow_http": (settings.endpoint or "").startswith("http:"),
            "timeout": timedelta(seconds=settings.timeout),
            **proxy_options(settings.endpoint, settings.region),
        }
        return S3Store.from_url(
            settings.url,
            config=given | {"disable_bulk_delete": True},  # Not every server has that call.
            client_options=options,
            retry_config={"max_retries": 0},
        )


@cache
def _first_user() -> int:
    """A fork that used obstore's runtime after its parent had would crash the parent."""
    return os.getpid()


@cache
def _readers(pid: int) -> ThreadPoolExecutor:
    """One for each process, since a fork has none of its parent's threads."""
    return ThreadPoolExecutor(_READERS, "sendledger-store")


def _require_bucket(error: FileNotFoundError) -> None:
    """A mistyped bucket says nothing about the file."""
    if "NoSuchBucket" in str(error):
        raise error


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _cause(error: Exception) -> str:
    """Of a server's reply only the code is kept, since the rest may quote a signed request."""
    text = str(error)
    if code := re.search(r"<Code>(\w+)</Code>", text):
        return f"it answered {code[1]}"
    if plain := re.search(r"Connection refused|TimedOut|failed to lookup address", text):
        return "it gave no answer in time" if plain[0] == "TimedOut" else plain[0].lower()
    return one_line(text.partition("\n")[0].partition("<")[0])[:300].rstrip(".: ")
