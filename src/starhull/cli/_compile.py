"""`starhull compile`."""

from starhull._runtime import InputError
from starhull.cli._arguments import Jobs


def compile_kernels(*, jobs: Jobs = None) -> None:
    """Compile ahead what the other commands would compile on first use, as for a container.

    Parameters
    ----------
    jobs
        Processes to compile in. Default: one for each core.
    """
    from starhull._runtime import cache_folder, count_threads
    from starhull.fitting import compile_all
    from starhull.forecasting import compile_forecast
    from starhull.report import print_line

    if cache_folder() is None:
        raise InputError("No folder for kernels can be written. Set NUMBA_CACHE_DIR to one.")
    compile_all(count_threads(jobs))
    compile_forecast()
    print_line("The kernels are compiled.")
