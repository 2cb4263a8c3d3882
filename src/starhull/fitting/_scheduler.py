"""Fitting on the Dask cluster at an address."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from ipaddress import ip_address
from typing import Any

from joblib import parallel_config

from starhull._runtime import InputError, UsageError, option

_SECONDS_TO_CONNECT = 5
_SECONDS_FOR_A_WORKER = 60
_TLS_SETTINGS = "Dask's distributed.comm.tls settings ca-file, client.cert and client.key"


@contextmanager
def fitting_on(address: str | None, insecure: bool) -> Iterator[None]:
    """Sends fits to the scheduler at `address`; with None, they run where joblib is set to."""
    if address is None:
        yield
        return
    with (
        _client(address, insecure) as client,
        parallel_config("dask", client=client, wait_for_workers_timeout=_SECONDS_FOR_A_WORKER),
    ):
        yield


def _client(address: str, insecure: bool) -> Any:
    try:
        from distributed import Client
        from distributed.comm import parse_address, parse_host_port
    except ModuleNotFoundError:
        raise InputError(
            f"{option('scheduler')} needs Dask: pip install 'starhull[dask]'."
        ) from None
    # Given no address, Client would start a cluster of its own.
    if not isinstance(address, str) or not address.strip():
        raise UsageError(
            f"{option('scheduler')} is empty, or not text: give an address such as tls://HOST:8786."
        )
    scheme, location = parse_address(address)
    try:
        if scheme == "tls" or insecure or _is_loopback(parse_host_port(location, 8786)[0]):
            _connect_once(address, is_tls=scheme == "tls")
            return Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, MemoryError, TypeError, ValueError) as error:
        # Dask reads another protocol's reply as a vast length, hence MemoryError.
        cause = error if isinstance(error, TypeError | ValueError) else "none answered"
        certificates = f", and check {_TLS_SETTINGS}" if scheme == "tls" else ""
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({cause}). Check that it is running, give "
            f"the address that it printed, not its dashboard's{certificates}."
        ) from None
    raise UsageError(
        f"The table would travel to {address} without encryption. Give a tls:// address or, on a "
        f"network that you trust, {option('insecure', True)}."
    )


def _is_loopback(host: str) -> bool:
    """By the text alone, since looking a name up would itself use the network."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _connect_once(address: str, *, is_tls: bool) -> None:
    """Client's timeout misses a port that accepts and says nothing, as a dashboard's."""
    from distributed.comm import connect
    from distributed.security import Security

    arguments = Security().get_connection_args("client")
    if is_tls and arguments["ssl_context"] is None:
        raise ValueError("no certificate is set")

    async def connect_and_close() -> None:
        await (await connect(address, **arguments)).close()

    # On a thread of its own, because a notebook's thread already runs an event loop.
    with ThreadPoolExecutor(1) as thread:
        attempt = asyncio.wait_for(connect_and_close(), _SECONDS_TO_CONNECT)
        thread.submit(asyncio.run, attempt).result()
