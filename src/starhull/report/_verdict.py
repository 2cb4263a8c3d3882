"""What to ship and how much it helps, in plain sentences."""

from starhull._runtime import listing, option
from starhull.losses import loss_label
from starhull.mixing import Certificate, word_worst_case
from starhull.model import CandidateScore, Status, Summary
from starhull.report._text import counted, number


def loss_words(summary: Summary) -> str:
    """The loss's name as it reads in a sentence."""
    words = loss_label(summary.loss)
    return "weighted " * (summary.weight is not None) + words + " of the log" * summary.log_target


def what_to_ship(summary: Summary, *, names: bool = True) -> str:
    """How many members there are, and with `names` also their shares."""
    members = summary.members
    count = {1: "one model", 2: "two models"}.get(len(members), f"{len(members)} models")
    terms = [name if len(members) == 1 else f"{share(w)} {name}" for name, w in members.items()]
    return f"Ship {count}: {' + '.join(terms)}." if names else f"Ship {count}."


def leak_verdict(summary: Summary) -> str | None:
    """What stands in place of `what_to_ship` if a column may have been made from the target."""
    if not summary._leaks:
        return None
    return f"Not ready: {listing(summary._leaks)} may give the target away."


def next_rows(summary: Summary) -> str | None:
    """The rows that the honest scores are for, if the fit found others to be easier."""
    structure = summary._structure
    if not structure.is_found:
        return None
    if structure.time is not None:
        return "later rows"
    return "rows that are no copies" if structure.group is None else f"a new {structure.group!r}"


def on_other_rows(summary: Summary) -> str | None:
    """The scores of a fit that found related rows, the one for the validated kind first."""
    structure, second = summary._structure, repr(summary._structure.second)
    shuffled, other = "Shuffled rows would have shown", f"For a new {second} it is"
    if structure.knows_entities:
        shuffled, other = (
            "For one that was fitted it is",
            f"For its rows with a later {second} it is",
        )
    losses = {shuffled: summary.shuffled_loss, other: summary._second_loss}
    if not (
        others := [f"{words} {number(loss)}." for words, loss in losses.items() if loss is not None]
    ):
        return None
    first = f"For {next_rows(summary)}, the {loss_words(summary)} is {number(summary.honest_loss)}."
    return " ".join([first, *others])


def is_of_use(summary: Summary) -> bool:
    """Whether it beats the constant, if only for the entities that it knows."""
    known = summary.shuffled_loss if summary._structure.knows_entities else None
    return summary.beats_constant or (known is not None and known < 0.9 * summary.constant_loss)


def relative_gain(summary: Summary) -> tuple[float, float] | None:
    """The honest gain and its standard error, as shares of the best single model's loss."""
    single, mixed = summary.honest_single_loss, summary.honest_loss
    if single == 0 or summary.gain_standard_error is None:
        return None
    return (single - mixed) / single, summary.gain_standard_error / single


def how_much_it_helps(summary: Summary) -> str:
    """The honest gain over the best single model, and how it compares with the noise."""
    was_late = any(line.status == Status.OUT_OF_TIME for line in summary.leaderboard)
    if not summary.beats_constant and is_of_use(summary):
        return f"For {next_rows(summary)}, nothing beats the constant by more than chance."
    if not summary.beats_constant:
        return (
            "Nothing beats the constant by more than chance: a prediction that ignores every "
            f"column does as well. {'Allow more time, check' if was_late else 'Check'} the target, "
            "or bring more rows or more telling columns."
        )
    if summary.lost_on_metric:
        return f"It has no partner: the mixture did worse on {summary.metric}."
    if summary.family is not None:
        shown = "curves" if summary.curves else "coefficients"
        return f"It ships alone so that it can be read: the show command prints its {shown}."
    if len(summary.members) == 1 and was_late:
        return "It has no partner, but some candidates ran out of time: allow more."
    if len(summary.members) == 1:
        return "It has no partner: none lowered the loss, or none was allowed."
    if (found := relative_gain(summary)) is None:
        return "These rows do not show whether that beats the best single model."
    gain, error = found
    units = "rows" if (summary.group or summary._structure.group) is None else "groups"
    sentence = (
        f"On {units} that did not choose it, the mixture's "
        f"{loss_words(summary)} is {abs(gain):.2%} "
        f"{'lower' if gain >= 0 else 'higher'} than the best single model's "
        f"(standard error {error:.2%})."
    )
    if abs(gain) <= 2 * error:
        return f"{sentence} That could be chance."
    return sentence if gain > 0 else f"{sentence} Consider {option('max_models', 1)}."


def judge_blend(summary: Summary, certificate: Certificate | None) -> tuple[str, str]:
    """One verdict from the estimate and the bound, in a few words and as a sentence."""
    if certificate is not None and certificate.gain > 0 and certificate.kind != "heuristic":
        where = ", for the fold models" * certificate.of_fold_models
        return "A proven gain", f"The bound shows that it beats the best single model{where}."
    gain, error = relative_gain(summary) or (0.0, 0.0)
    if gain > 2 * error or (certificate is not None and certificate.gain > 0):
        return (
            "Likely, not proven",
            "It probably beats the best single model, but that is not proven.",
        )
    if gain < -2 * error:
        return "Likely a real loss", "It probably does worse than the best single model."
    return "Could be chance", "These rows cannot tell whether it beats the best single model."


def worst_case(certificate: Certificate) -> str:
    return (
        "The bound is the worst case, and allows for rare large losses and for every mixture that "
        f"could have been chosen. {word_worst_case(certificate)}"
    )


def what_it_costs(summary: Summary) -> str | None:
    """The measured time to predict, beside the budget if there was one."""
    if summary.latency is None:
        return None
    words = f"Predicting took {_microseconds(summary.latency)} microseconds a row on the folds"
    if is_timed_by_record(summary):
        words = f"The members take {_microseconds(summary.latency)} microseconds for one record"
    if summary.latency_budget is not None:
        words += f", within the budget of {_microseconds(summary.latency_budget)}"
    return f"{words}."


def is_timed_by_record(summary: Summary) -> bool:
    return summary.leaderboard[0].latency is not None


def time_to_predict(line: CandidateScore, summary: Summary) -> str:
    """For one record or, if that was not timed, for a fold."""
    if not is_timed_by_record(summary):
        return f"{1000 * line.predict_seconds:,.1f} ms"
    return "" if line.latency is None else f"{1e6 * line.latency:,.1f} us"


def _microseconds(seconds: float) -> str:
    return f"{1e6 * seconds:,.0f}" if seconds >= 1e-4 else f"{1e6 * seconds:.3g}"


def share(weight: float) -> str:
    """A weight as a percentage that never rounds a member away."""
    if 0 < weight < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= weight < 1 else f"{weight:.0%}"


def counted_units(certificate: Certificate, adjective: str = "") -> str:
    return counted(certificate.n, adjective + {"rows": "row", "groups": "group"}[certificate.unit])
