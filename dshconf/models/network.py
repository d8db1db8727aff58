"""Addresses, and what the environment says about reaching them: the proxy, and the certificates to trust.

httpx takes a tenth of start-up to import, so it is loaded only for what needs it.
"""

from __future__ import annotations

import functools
import os
import re
import ssl
import sys
from urllib.parse import SplitResult, urlsplit

from dshconf.util.errors import ConfigError

URL = SplitResult
CONNECT_SECONDS = 30

_NORMAL = re.compile(r"https?://[a-z\d.-]+(:(?!80\b|443\b)\d+)?(/\w[\w.-]*)*/?", re.ASCII)


def parse_url(text: str) -> URL:
    """The address as a request spells it, which is in ASCII. Raises `ValueError`."""
    if _NORMAL.fullmatch(text):
        return urlsplit(text)
    import httpx

    try:
        return urlsplit(str(httpx.URL(text)))
    except httpx.InvalidURL as error:
        raise ValueError(str(error)) from error


@functools.lru_cache(64)
def host_of(url: URL) -> str:
    """The name of the host in its own script."""
    if not url.netloc.startswith("xn--"):
        return url.hostname or ""
    import httpx

    return httpx.URL(url.geturl()).host


def proxy_for(url: URL) -> str | None:
    """The address of the proxy that a request must go through, if there is one."""
    may_have_one = sys.platform == "darwin" or any(name.lower().endswith("_proxy") for name in os.environ)
    if not may_have_one or url.hostname in ("localhost", "127.0.0.1", "::1"):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    if not (proxy := proxies.get(url.scheme) or proxies.get("all")) or proxy_bypass(url.netloc.rpartition("@")[2]):
        return None
    return proxy.replace("socks://", "socks5://") if "://" in proxy else f"http://{proxy}"


def tls_context() -> ssl.SSLContext:
    """Trusts `SSL_CERT_FILE`, `SSL_CERT_DIR` or else certifi's authorities."""
    return _trusting(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@functools.cache
def _trusting(file: str | None, folder: str | None) -> ssl.SSLContext:
    if not (file or folder):
        import certifi

        file = certifi.where()
    try:
        return ssl.create_default_context(cafile=file) if file else ssl.create_default_context(capath=folder)
    except OSError as error:
        raise ConfigError(f"cannot load the certificates in {file or folder}: {error.strerror}") from error
