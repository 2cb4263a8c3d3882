"""A blend of prediction files on a terminal."""

from rich.table import Table
from rich.text import Text

from starhull.fitting import BlendResult
from starhull.mixing import word_details
from starhull.report._terminal import (
    heading,
    new_table,
    print_line,
    print_scores,
    print_table,
    print_task,
    say,
)
from starhull.report._text import counted, number, one_line
from starhull.report._verdict import how_much_it_helps, judge_blend, share, what_to_ship, worst_case

_LEADERS_SHOWN = 15


def print_blend(result: BlendResult) -> None:
    """How the files were read, the leaders, the scores, the verdict and what it rests on."""
    summary = result.summary
    print_task(result.schema, summary.n_rows, summary.notes, brief=True)
    print_table(_leaders(result))
    print_scores(summary)
    print()
    if not summary.beats_constant:
        say(
            "Nothing beats the constant by more than chance. Check that the rows and classes of "
            "the files match the truth's, and that they predict the target on its own scale.",
            "bold yellow",
        )
    elif len(summary.members) == 1:
        say(what_to_ship(summary), "bold green")
        say(how_much_it_helps(summary))
    else:
        say(f"{what_to_ship(summary)} {judge_blend(summary, result.certificate)[1]}", "bold green")
        say(f"The estimate is the gain to expect. {how_much_it_helps(summary)}")
    if result.certificate is None:
        say("No certificate: these rows can certify only the winner and one partner.")
    else:
        say(f"{worst_case(result.certificate)} {word_details(result.certificate)}")
    if result.output is not None:
        sources = ", ".join(str(result.test_files[name]) for name in summary.members)
        print_line(f"Saved {result.output}, from {sources}")


def _leaders(result: BlendResult) -> Table:
    """The best candidates, and the members wherever they rank."""
    board = result.summary.leaderboard
    table = new_table("Candidate", "Rank", heading(result.summary), "Weight")
    for rank, line in enumerate(board, start=1):
        if line.loss is not None and (rank <= _LEADERS_SHOWN or line.weight):
            cells = f"{rank:,}", number(line.loss), share(line.weight) if line.weight else ""
            table.add_row(Text(one_line(line.name)), *cells, style="bold" if line.weight else None)
    if rest := len(board) - table.row_count:
        table.add_row(f"and {counted(rest, 'other')}", style="dim")
    return table
