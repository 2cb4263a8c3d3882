import signal
from threading import Timer

import pytest

from starhull import InputError
from starhull.tables._database import scratch_database
from starhull.tables._table import open_table
from tests.tables.raw import raw_columns

OVER_A_MEBIBYTE = "x,y\n" + f"{'a' * 1100},1\n" * 1000


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_line_ends_may_change_anywhere(saved, end):
    found = raw_columns(open_table(saved(f"{OVER_A_MEBIBYTE}b,2{end}c,3{end}d,4\n")))
    assert found["y"].tolist() == ["1"] * 1000 + ["2", "3", "4"]


@pytest.mark.parametrize("after", ["", "\nb,2\n"])
def test_a_huge_line_is_refused_by_number(saved, after):
    table = open_table(saved(f"{OVER_A_MEBIBYTE}b,{'c' * 40_000_000}{after}"))
    with pytest.raises(InputError, match=r"Line 1,002 of .* is over 2 MB long"):
        raw_columns(table)


def test_ctrl_c_in_a_query_is_a_keyboard_interrupt():
    def run_endless_query():
        with scratch_database("the table") as database:
            database.execute("SET threads = 1")  # Only the main thread sees signals.
            Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
            database.execute("SELECT sum(hash(range)) FROM range(10_000_000_000_000)")

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_endless_query()
    finally:
        signal.signal(signal.SIGINT, before)
