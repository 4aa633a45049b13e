"""The options that make obstore choose a proxy as our own HTTP client does."""

from os import environ

from yarl import URL

from sendledger.proxies import proxy_for

_EVERY_HOST = ("*", "0.0.0.0/0", "::/0")  # The star is documented only for names.
#: Where a host or container gets its role's keys, over plain HTTP that no proxy may read.
_LINK_LOCAL = ("169.254.0.0/16", "fd00:ec2::/32")
_KEY_SOURCES = ("AWS_METADATA_ENDPOINT", "AWS_CONTAINER_CREDENTIALS_FULL_URI")


def proxy_options(endpoint: str | None, region: str | None) -> dict[str, str]:
    """obstore takes one proxy for all its calls, and a list of the hosts that are exempt."""
    urls = _called(endpoint, region)
    proxies = {url: proxy_for(url) for url in urls}
    if proxy := next(filter(None, proxies.values()), None):
        direct = [URL(url).raw_host or "" for url in urls if not proxies[url]]
        return {"proxy_url": str(proxy), "proxy_excludes": ",".join([*direct, *_LINK_LOCAL])}
    # It reads the proxy variables itself unless it is given a proxy, so name one that gets no call.
    return {"proxy_url": urls[0], "proxy_excludes": ",".join(_EVERY_HOST)}


def _called(endpoint: str | None, region: str | None) -> list[str]:
    """The bucket's server, and then those that may give a role's keys, as obstore chooses them."""
    region = region or _variable("AWS_REGION", "AWS_DEFAULT_REGION") or "us-east-1"
    urls = [
        _variable("AWS_ENDPOINT_URL_S3")
        or endpoint
        or _variable("AWS_ENDPOINT_URL", "AWS_ENDPOINT")
        or f"https://s3.{region}.amazonaws.com"
    ]
    if _variable("AWS_WEB_IDENTITY_TOKEN_FILE"):
        urls.append(_variable("AWS_ENDPOINT_URL_STS") or f"https://sts.{region}.amazonaws.com")
    return [*urls, *filter(None, map(environ.get, _KEY_SOURCES))]


def _variable(*names: str) -> str | None:
    return next(filter(None, map(environ.get, names)), None)
