"""`--scheduler`: fitting on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from joblib import parallel_config

from starhull._errors import InputError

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
        raise InputError("--scheduler is empty: give an address such as tcp://HOST:8786.")
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Check that it is running, and "
            "give the address that it printed, such as tcp://HOST:8786, not its dashboard's."
        ) from None
    with (
        client,
        parallel_config("dask", client=client, wait_for_workers_timeout=_SECONDS_FOR_A_WORKER),
    ):
        yield
