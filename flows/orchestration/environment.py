"""The environment variables of a process that reports to Prefect. Importing this sets none."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from ipaddress import ip_address
from urllib.parse import urlsplit

API_URL = "PREFECT_API_URL"
SWITCHED_OFF = {
    "DO_NOT_TRACK": "1",  # else a named server decides whether its clients send telemetry
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",  # such a server would migrate the user's database
}
QUIET = {"PREFECT_LOGGING_LEVEL": "CRITICAL", "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL"}


def quiet_prefect() -> None:
    """For this process and its children. Call it before importing Prefect, when telemetry starts."""
    os.environ.update(SWITCHED_OFF)
    for key, value in QUIET.items():
        os.environ.setdefault(key, value)


def is_loopback(host: str | None) -> bool:
    try:
        address = ip_address(host or "")
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def past_proxies(url: str) -> dict[str, str]:
    """The variables that keep a server on loopback from being sought through a proxy."""
    from urllib.request import getproxies

    import httpx

    host, proxies = urlsplit(url).hostname, getproxies()
    if not proxies or not is_loopback(host) or proxies.get("no") == "*":
        return {}
    exempt = f"{proxies['no']},{host}" if "no" in proxies else str(host)
    try:
        httpx.Client().close()
    except ImportError, ValueError, httpx.InvalidURL:
        exempt = "*"  # httpx makes no client at all, for any host, beside a proxy that it cannot use
    return {"no_proxy": exempt, "NO_PROXY": exempt}


@contextmanager
def variables(values: Mapping[str, str]) -> Iterator[None]:
    before = {key: os.environ[key] for key in values if key in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for key in values:
            os.environ.pop(key, None)
        os.environ.update(before)
