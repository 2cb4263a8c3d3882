"""`starhull compile`."""

from typing import Annotated

from cyclopts import Parameter, validators

from starhull._runtime import InputError


def compile_kernels(
    *, jobs: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None
) -> None:
    """Compile ahead what fit and predict would compile on first use, as for a container image.

    Parameters
    ----------
    jobs
        Processes to compile in. Default: one for each core.
    """
    from starhull._runtime import cache_folder, count_threads
    from starhull.automl import compile_all
    from starhull.report import print_line

    if cache_folder() is None:
        raise InputError("No folder for kernels can be written. Set NUMBA_CACHE_DIR to one.")
    compile_all(count_threads(jobs))
    print_line("The kernels are compiled.")
