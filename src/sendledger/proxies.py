"""Which outgoing calls go through the proxy in `HTTPS_PROXY`."""

from contextlib import suppress
from urllib.request import getproxies_environment, proxy_bypass

from yarl import URL

from sendledger.core.setting_types import is_loopback


class ProxyFailed(OSError):
    """The text never holds the proxy's password."""


def proxy_for(url: str | URL) -> URL | None:
    """Return the proxy, if any. Loopback gets none, nor does HTTP, whose keys it could read."""
    url = URL(url)
    if url.scheme != "https" or is_loopback(url.host):
        return None
    given = getproxies_environment().get("https", "").strip()
    if not given or proxy_bypass(f"{url.host}:{url.port}"):
        return None
    with suppress(ValueError):
        proxy = URL(given if "://" in given else f"http://{given}")
        if proxy.scheme in ("http", "https") and proxy.host:
            return proxy
    raise ProxyFailed('HTTPS_PROXY must look like "http://proxy.example.com:3128"')
