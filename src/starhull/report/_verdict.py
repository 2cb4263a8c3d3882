"""What to ship, how much it helps and how sure we are. With nothing to say, a sentence is ""."""

import shlex
from itertools import starmap
from typing import Any, NamedTuple

from starhull._runtime import counted, listing, option
from starhull.mixing import Certificate, word_worst_case
from starhull.model import Evaluation, Status, Summary, figure
from starhull.report._blocks import Paragraph
from starhull.report._text import brief, number, share


def what_to_ship(summary: Summary) -> str:
    """How many members there are, and their shares."""
    members = summary.members
    count = {1: "one model", 2: "two models"}.get(len(members), f"{len(members)} models")
    terms = [name if len(members) == 1 else f"{share(w)} {name}" for name, w in members.items()]
    return f"Ship {count}: {' + '.join(terms)}."


def leak_verdict(summary: Summary) -> str:
    """What stands in place of `what_to_ship` if a column may have been made from the target."""
    if not summary.leaks:
        return ""
    return f"Not ready: {listing(summary.leaks)} may give the target away."


def naive_verdict(summary: Summary) -> str:
    """What stands in place of `what_to_ship` if a naive forecast does as well."""
    if (naive := summary.naive) is None:
        return ""
    rule, error = naive.best_rule
    if naive.error < error and 2 * naive.n_series_won >= naive.n_series:
        return ""
    how = "does better" if error < naive.error else "does as well"
    where = " in most series" if error > naive.error else ""
    return f"Not ready to forecast: repeating {rule} {how}{where}."


def against_naive(summary: Summary) -> str:
    if (naive := summary.naive) is None:
        return ""
    rules = " and ".join(f"{number(error)} for {rule}" for rule, error in naive.rules.items())
    words = f"The model's {naive.metric.upper()} is {number(naive.error)}, against {rules}."
    if naive.n_series > 1:
        count = f"{naive.n_series_won:,} of {naive.n_series:,}"
        words += f" It beats {naive.best_rule[0]} in {count} series."
    return words


def how_to_forecast(summary: Summary, path: str | None = None) -> list[Paragraph]:
    """The command, or in Python the call, that forecasts the same table."""
    if (naive := summary.naive) is None:
        return []
    options = summary.options
    given: dict[str, object] = {
        "target": options.target,
        "time": naive.time,
        "series": naive.series,
    }
    given |= {"drop": options.drop, **options.reading, "horizon": naive.horizon}
    spelt = spell_options({keyword: value for keyword, value in given.items() if value})
    call = f"starhull.forecast({repr(path) if path else 'table'}, {spelt})"
    if spelt.startswith("--"):
        call = f"starhull forecast {shlex.quote(path or 'TABLE')} {spelt}"
    advice = "To predict what comes next from each series' own past, make a forecast:"
    return [Paragraph(advice), Paragraph(call, "command")]


def spell_options(options: dict[str, Any]) -> str:
    """As they would be typed: the command's flags, or Python's keywords."""
    is_command = option("target").startswith("--")

    def spell(keyword: str, value: Any) -> str:
        if keyword == "target_range" and is_command:
            return f"{option(keyword)} {value[0]:.15g} {value[1]:.15g}"
        if keyword == "latency_budget" and is_command:
            return option(keyword, f"{1e6 * value:g}")
        if value is None:  # Of the options that can be, only `max_models` has another default.
            return option(keyword, "any") if is_command else f"{keyword}=None"
        return option(keyword, list(value) if isinstance(value, tuple) else value)

    return (" " if is_command else ", ").join(starmap(spell, options.items()))


def _next_rows(summary: Summary) -> str:
    """The rows that the honest scores are for, in a fit that found others to be easier."""
    structure = summary.structure
    if structure.time is not None:
        return "later rows"
    return "rows that are no copies" if structure.group is None else f"a new {structure.group!r}"


def on_other_rows(summary: Summary) -> str:
    """The scores of a fit that found related rows, starting with the kind that it validated on."""
    second = repr(summary.structure.second)
    if summary.structure.knows_entities:
        openings = "For one that was fitted it is", f"For its rows with a later {second} it is"
    else:
        openings = "Shuffled rows would have shown", f"For a new {second} it is"
    losses = zip(openings, (summary.shuffled_loss, summary.second_loss), strict=True)
    others = " ".join(f"{opening} {number(loss)}." for opening, loss in losses if loss is not None)
    honest = f"the {summary.loss_words} is {number(summary.honest_loss)}"
    return others and f"For {_next_rows(summary)}, {honest}. {others}"


def is_of_use(summary: Summary) -> bool:
    """Whether it beats the constant, if only for the entities that it knows."""
    known = summary.shuffled_loss if summary.structure.knows_entities else None
    return summary.beats_constant or (known is not None and known < 0.9 * summary.constant_loss)


class Gain(NamedTuple):
    """The honest gain and its standard error, as shares of the best single model's loss."""

    size: float
    error: float

    @property
    def sign(self) -> int:
        """1 for a likely gain and -1 for a likely loss. Within two standard errors, 0."""
        if abs(self.size) <= 2 * self.error:
            return 0
        return 1 if self.size > 0 else -1


def relative_gain(summary: Summary) -> Gain | None:
    single, mixed = summary.honest_single_loss, summary.honest_loss
    if single == 0 or summary.gain_standard_error is None:
        return None
    return Gain((single - mixed) / single, summary.gain_standard_error / single)


def how_much_it_helps(summary: Summary) -> str:
    """The honest gain over the best single model, and how it compares with the noise."""
    was_late = any(line.status == Status.OUT_OF_TIME for line in summary.leaderboard)
    if not summary.beats_constant and is_of_use(summary):
        return f"For {_next_rows(summary)}, nothing beats the constant by more than chance."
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
        is_limited = summary.options.max_models == 1 or summary.options.latency_budget is not None
        return f"It has no partner: none lowered the loss{' within your limits' * is_limited}."
    if (gain := relative_gain(summary)) is None:
        return "These rows do not show whether that beats the best single model."
    units = "rows" if (summary.group or summary.structure.group) is None else "groups"
    advice = {1: "", 0: " That could be chance.", -1: f" Consider {option('max_models', 1)}."}
    return (
        f"On {units} that did not choose it, the mixture's {summary.loss_words} is "
        f"{abs(gain.size):.2%} {'lower' if gain.size >= 0 else 'higher'} than the best single "
        f"model's (standard error {gain.error:.2%}).{advice[gain.sign]}"
    )


def judge_blend(summary: Summary, certificate: Certificate | None) -> tuple[str, str]:
    """One verdict from the estimate and the bound, in a few words and as a sentence."""
    if certificate is not None and certificate.gain > 0 and certificate.kind != "heuristic":
        where = ", for the fold models" * certificate.of_fold_models
        return "A proven gain", f"The bound shows that it beats the best single model{where}."
    sign = (relative_gain(summary) or Gain(0.0, 0.0)).sign
    if sign > 0 or (certificate is not None and certificate.gain > 0):
        return (
            "Likely, not proven",
            "It probably beats the best single model, but that is not proven.",
        )
    if sign < 0:
        return "Likely a real loss", "It probably does worse than the best single model."
    return "Could be chance", "These rows cannot tell whether it beats the best single model."


def worst_case(certificate: Certificate) -> str:
    return (
        "The bound is the worst case, and allows for rare large losses and for every mixture that "
        f"could have been chosen. {word_worst_case(certificate)}"
    )


def what_it_costs(summary: Summary) -> str:
    """The measured time to predict, beside the budget if there was one."""
    if summary.latency is None:
        return ""
    words = f"Predicting took {_microseconds(summary.latency)} microseconds a row on the folds"
    if is_timed_by_record(summary):
        words = f"The members take {_microseconds(summary.latency)} microseconds for one record"
    if summary.latency <= (summary.latency_budget or 0.0):
        words += f", within the budget of {_microseconds(summary.latency_budget or 0.0)}"
    return f"{words}."


def is_timed_by_record(summary: Summary) -> bool:
    return summary.leaderboard[0].latency is not None


def _microseconds(seconds: float) -> str:
    return f"{1e6 * seconds:,.0f}" if seconds >= 1e-4 else f"{1e6 * seconds:.3g}"


def counted_units(certificate: Certificate, adjective: str = "") -> str:
    return counted(certificate.n, adjective + {"rows": "row", "groups": "group"}[certificate.unit])


def overlap_caveat(certificate: Certificate) -> str:
    return f"If any of these {certificate.unit} took part in the fit, the scores are too good."


def against_expected(evaluation: Evaluation, summary: Summary) -> str:
    """The loss beside the fit's own estimate of it."""
    loss, expected = evaluation.loss, evaluation.expected_loss
    if loss is None or expected is None:
        return ""
    both = f"{figure(loss)} on these rows, and the fit expected {figure(expected)}"
    if not evaluation.loss_has_risen:
        return f"The {summary.loss_words} is {both}."
    return (
        f"The {summary.loss_words} has risen: it is {both}. That is too much for chance, so these "
        "rows differ from the training rows."
    )


def describe_threshold(summary: Summary) -> str:
    if summary.threshold is None or summary.options.costs is None:
        return ""
    false_positive, false_negative = summary.options.costs
    return (
        f"{brief(summary.positive or '')} is predicted where its probability is at least "
        f"{summary.threshold:.3g}, since a false positive costs {false_positive:g} and a false "
        f"negative {false_negative:g}."
    )
