"""Until the blend command has moved onto blocks."""

from starhull.report._results import describe_blend
from starhull.report._terminal import print_blocks, print_line


def print_blend(result):  # type: ignore[no-untyped-def]
    print_blocks(describe_blend(result))
    if result.output is not None:
        sources = ", ".join(str(result.test_files[name]) for name in result.summary.members)
        print_line(f"Saved {result.output}, from {sources}")
