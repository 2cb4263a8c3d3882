"""`--scheduler`: fitting on a Dask cluster."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from joblib import parallel_config

from starhull._runtime import InputError, UsageError

_SECONDS_TO_CONNECT = 5
_SECONDS_FOR_A_WORKER = 60


@contextmanager
def fitting_on(address: str | None) -> Iterator[None]:
    """Sends fits to the scheduler at `address`; with None, they stay on this machine."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise InputError("--scheduler needs Dask: pip install 'starhull[dask]'.") from None
    # Given no address, Client would start a cluster of its own.
    if not address.strip():
        raise UsageError("--scheduler is empty: give an address such as tcp://HOST:8786.")
    try:
        asyncio.run(asyncio.wait_for(_connect_once(address), _SECONDS_TO_CONNECT))
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, MemoryError, TypeError, ValueError) as error:
        # Dask reads another protocol's reply as a vast length, hence MemoryError.
        cause = error if isinstance(error, TypeError | ValueError) else "none answered"
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({cause}). Check that it is running, and "
            "give the address that it printed, such as tcp://HOST:8786, not its dashboard's."
        ) from None
    with (
        client,
        parallel_config("dask", client=client, wait_for_workers_timeout=_SECONDS_FOR_A_WORKER),
    ):
        yield


async def _connect_once(address: str) -> None:
    """Client's timeout misses a port that accepts and says nothing, as a dashboard's."""
    from distributed.comm import connect
    from distributed.security import Security

    connection = await connect(address, **Security().get_connection_args("client"))
    await connection.close()
