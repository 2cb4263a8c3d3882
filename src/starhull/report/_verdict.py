"""What to ship, how much it helps and how sure we are. With nothing to say, a sentence is ""."""

import shlex
from typing import NamedTuple

from starhull._runtime import counted, listing, option
from starhull.losses import Objective, loss_label
from starhull.mixing import Certificate, word_details, word_worst_case
from starhull.model import Evaluation, ScoredRows, Status, Summary
from starhull.report._blocks import Answer, Block, Heading, Paragraph, Shares
from starhull.report._text import number, share

_MAX_HEADLINE_LENGTH = 72
_MIN_TEST_ROWS = 30  # On fewer, a constant that is fitted to them has too easy a task.
_AN_ESTIMATE = (
    "This is an estimate from cross-validation, not a guarantee. A bound needs rows that "
    "took no part in the fit."
)
_NO_CERTIFICATE = (
    "This is an estimate, not a guarantee. The rows that chose a blend can certify only the "
    "winner and one partner."
)
_HOW_SURE = "How sure we are"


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
    words = f"The mixture's {naive.metric.upper()} is {number(naive.error)}, against {rules}."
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
    flags = [
        option(keyword, list(value) if isinstance(value, tuple) else value)
        for keyword, value in given.items()
        if value
    ]
    call = f"starhull.forecast({repr(path) if path else 'table'}, {', '.join(flags)})"
    if flags[0].startswith("--"):
        call = f"starhull forecast {shlex.quote(path or 'TABLE')} {' '.join(flags)}"
    advice = "To predict what comes next from each series' own past, make a forecast:"
    return [Paragraph(advice), Paragraph(call, "command")]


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
    honest = f"the {loss_words(summary)} is {number(summary.honest_loss)}"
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


def _relative_gain(summary: Summary) -> Gain | None:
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
        return "It has no partner: none lowered the loss, or none was allowed."
    if (gain := _relative_gain(summary)) is None:
        return "These rows do not show whether that beats the best single model."
    units = "rows" if (summary.group or summary.structure.group) is None else "groups"
    advice = {1: "", 0: " That could be chance.", -1: f" Consider {option('max_models', 1)}."}
    return (
        f"On {units} that did not choose it, the mixture's {loss_words(summary)} is "
        f"{abs(gain.size):.2%} {'lower' if gain.size >= 0 else 'higher'} than the best single "
        f"model's (standard error {gain.error:.2%}).{advice[gain.sign]}"
    )


def judge_blend(summary: Summary, certificate: Certificate | None) -> tuple[str, str]:
    """One verdict from the estimate and the bound, in a few words and as a sentence."""
    if certificate is not None and certificate.gain > 0 and certificate.kind != "heuristic":
        where = ", for the fold models" * certificate.of_fold_models
        return "A proven gain", f"The bound shows that it beats the best single model{where}."
    sign = (_relative_gain(summary) or Gain(0.0, 0.0)).sign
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
    if summary.latency_budget is not None:
        words += f", within the budget of {_microseconds(summary.latency_budget)}"
    return f"{words}."


def is_timed_by_record(summary: Summary) -> bool:
    return summary.leaderboard[0].latency is not None


def _microseconds(seconds: float) -> str:
    return f"{1e6 * seconds:,.0f}" if seconds >= 1e-4 else f"{1e6 * seconds:.3g}"


def counted_units(certificate: Certificate, adjective: str = "") -> str:
    return counted(certificate.n, adjective + {"rows": "row", "groups": "group"}[certificate.unit])


def overlap_caveat(certificate: Certificate) -> str:
    return f"If any of these {certificate.unit} took part in the fit, the bound does not hold."


def against_expected(evaluation: Evaluation, summary: Summary) -> Paragraph:
    """The loss beside the fit's own estimate of it."""
    loss, expected = evaluation.loss, evaluation.expected_loss
    if loss is None or expected is None:
        return Paragraph("")
    both = f"{number(loss)} on these rows, and the fit expected {number(expected)}"
    if not evaluation.loss_has_risen:
        return Paragraph(f"The {loss_words(summary)} is {both}.", "strong")
    return Paragraph(
        f"The {loss_words(summary)} has risen: it is {both}. That is too much for chance, so "
        "these rows differ from the training rows. A gain over the best single model does not "
        "make up for it.",
        "alarm",
    )


def write_headline(
    summary: Summary,
    certificate: Certificate | None,
    test: ScoredRows | None,
    evaluation: Evaluation | None = None,
    kind: str = "Fit",
) -> list[Block]:
    """The top of the page: what to ship, how much better it is, and how sure we are.

    A blend's certificate is from the rows that chose it, and any other from `test` rows.
    """
    is_blend = kind == "Blend"
    if certificate is None or is_blend or len(summary.members) == 1:
        gain = _cross_validated_gain(summary)
    else:
        gain = _test_gain(certificate)
    if certificate is None:
        confidence = _significance(summary, _NO_CERTIFICATE if is_blend else _AN_ESTIMATE)
    elif is_blend and len(summary.members) > 1 and not certificate.gain > 0:
        answer, verdict = judge_blend(summary, certificate)
        confidence = Answer(_HOW_SURE, answer, f"{verdict} {worst_case(certificate)}", "doubt")
    else:
        confidence = _bound(certificate, summary)
    skill = _against_constant(summary, test)
    title = leak_verdict(summary) or naive_verdict(summary) or _recommendation(summary, skill)
    if naive_verdict(summary):  # A gain over a constant would reassure.
        skill = Answer("Against naive forecasts", "No gain", against_naive(summary), "doubt")
    rise = (
        [against_expected(evaluation, summary)] if evaluation and evaluation.loss_has_risen else []
    )
    if kind == "Evaluation" and rise:
        title = "The loss has risen since the fit."
    basis = "" if certificate is None else word_details(certificate)
    if kind == "Evaluation" and certificate:
        basis += f" {overlap_caveat(certificate)}"
    return [
        Heading(title),
        *([Shares(summary.members, what_it_costs(summary))] if summary.beats_constant else []),
        Paragraph(on_other_rows(summary)),
        *(Paragraph(warning, "alarm", "Check this first.") for warning in summary.warnings),
        *rise,
        gain,
        confidence,
        skill,
        Paragraph("" if naive_verdict(summary) else against_naive(summary)),
        *how_to_forecast(summary),
        Paragraph(basis, "aside", "What the bound rests on."),
    ]


def _recommendation(summary: Summary, skill: Answer) -> str:
    if not is_of_use(summary):
        return "Ship nothing yet: no model beats a constant prediction."
    if skill.tone == "doubt" and summary.beats_constant:
        return "Ship nothing yet: on fresh rows, a constant does as well."
    return what_to_ship(summary, names=len(what_to_ship(summary)) <= _MAX_HEADLINE_LENGTH)


def _change(gain: float) -> str:
    if gain >= 0.9995:
        return "Almost no loss"
    digits = 2 if abs(gain) < 0.1 else 1
    return f"{abs(gain):.{digits}%} {'lower' if gain >= 0 else 'higher'} loss"


def _cross_validated_gain(summary: Summary) -> Answer:
    question, reason = "Against the best single model", how_much_it_helps(summary)
    if not summary.beats_constant:
        return Answer(question, "Beside the point", reason)
    if len(summary.members) == 1:
        return Answer(question, "One is enough", reason)
    gain = _relative_gain(summary)
    return Answer(question, "Not known" if gain is None else _change(gain.size), reason)


def _test_gain(certificate: Certificate) -> Answer:
    rival = certificate.risk + certificate.measured_gain
    return Answer(
        f"Against {certificate.rival}",
        _change(certificate.measured_gain / rival) if rival > 0 else "No difference",
        f"Measured on {counted_units(certificate, 'fresh ')}, against "
        f"{certificate.baseline} alone.",
    )


def _significance(summary: Summary, caveat: str) -> Answer:
    gain = _relative_gain(summary)
    if gain is None or len(summary.members) == 1 or not summary.beats_constant:
        return Answer(_HOW_SURE, "Only an estimate", caveat)
    if gain.sign == 0:
        reason = f"The difference is within two standard errors. {caveat}"
        return Answer(_HOW_SURE, "Could be chance", reason, "doubt")
    reason = f"The difference is over two standard errors. {caveat}"
    if gain.sign > 0:
        return Answer(_HOW_SURE, "Likely a real gain", reason, "good")
    return Answer(_HOW_SURE, "Likely a real loss", reason, "doubt")


def _bound(certificate: Certificate, summary: Summary) -> Answer:
    percent = f"{100 * certificate.confidence:g}%"
    if certificate.gain == 0 == certificate.measured_gain and len(summary.members) == 1:
        return Answer(_HOW_SURE, "No gain to prove", certificate.verdict)
    if not certificate.gain > 0:
        return Answer(_HOW_SURE, "No gain proven", certificate.verdict, "doubt")
    answer = {
        "finite-sample": f"{percent} sure of a gain",
        "asymptotic": f"About {percent} sure",
        "heuristic": "Likely, not proven",
    }[certificate.kind]
    return Answer(_HOW_SURE, answer, certificate.verdict, "good")


def _against_constant(summary: Summary, test: ScoredRows | None) -> Answer:
    question, where = "Against no model at all", "in cross-validation"
    constant, loss = summary.constant_loss, summary.honest_loss
    if summary.beats_constant and test is not None and len(test.target) >= _MIN_TEST_ROWS:
        where = "on the fresh rows"
        target, objective = test.target, Objective(test.mixture.loss, test.mixture.loss)
        constant = test.loss_of(target.repeat(target.best_constant(objective)))
        loss = test.loss_of(test.mixture.combine(test.predictions))
    reason = (
        f"The {loss_words(summary)} {where}, beside that of the best prediction that ignores "
        "every column."
    )
    if not (summary.beats_constant and loss < constant and constant > 0):
        return Answer(question, "No clear gain", reason, "doubt")
    if summary.loss == "squared_error":
        reason += f" Its root falls from {number(constant**0.5)} to {number(loss**0.5)}."
    return Answer(question, _change(1 - loss / constant), reason)
