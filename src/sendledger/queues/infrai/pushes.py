"""Where Infrai pushes parcels, and how a push proves that it is Infrai's."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from sendledger.core.errors import SettingsError

PATH = "/v1/queue/push"


def token_for(secret: str) -> str:
    """Derived, so that a proxy that logs the URL does not give the secret away."""
    return _signed(secret, b"sendledger push token")


def url_for(base_url: str | None, secret: str) -> str:
    if not base_url or not _is_public(base_url):
        raise SettingsError(
            "queue.push_secret needs a `base_url` that is public HTTPS, as Infrai pushes to no "
            "other. Set one, or remove `push_secret` to pull instead."
        )
    return f"{base_url.rstrip('/')}{PATH}?token={token_for(secret)}"


def is_genuine(secret: str, token: str, signature: str, body: bytes) -> bool:
    """Either proof will do, because Infrai does not document how it signs a push."""
    signature = signature.strip().lower().removeprefix("sha256=")
    by_token = hmac.compare_digest(token.encode(), token_for(secret).encode())
    return hmac.compare_digest(signature.encode(), _signed(secret, body).encode()) or by_token


def _signed(secret: str, body: bytes) -> str:
    return hmac.digest(secret.encode(), body, "sha256").hex()


def _is_public(base_url: str) -> bool:
    url = urlsplit(base_url)
    host = (url.hostname or "").rstrip(".")
    try:
        public = ipaddress.ip_address(host).is_global
    except ValueError:
        public = "." in host and not host.endswith((".localhost", ".local", ".internal"))
    return public and url.scheme == "https"
