"""The top of the page: what to ship, how much better it is, and how sure we are."""

from typing import NamedTuple

from starhull.losses import objective_of
from starhull.mixing import Certificate, word_details
from starhull.model import ScoredRows, Summary
from starhull.report._text import number
from starhull.report._verdict import (
    counted_units,
    how_much_it_helps,
    is_of_use,
    judge_blend,
    leak_verdict,
    loss_words,
    relative_gain,
    what_to_ship,
    worst_case,
)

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


class Answer(NamedTuple):
    """`tone` is "good", "doubt", "alarm" or "plain"."""

    question: str
    answer: str
    reason: str
    tone: str = "plain"


class Headline(NamedTuple):
    title: str
    answers: list[Answer]
    fine_print: str


def write_headline(
    summary: Summary, certificate: Certificate | None, test: ScoredRows | None, *, is_blend: bool
) -> Headline:
    """A blend's certificate is from the rows that chose it, and any other from test rows."""
    headline, skill = what_to_ship(summary), _against_constant(summary, test)
    if verdict := leak_verdict(summary):
        headline = verdict
    elif not is_of_use(summary):
        headline = "Ship nothing yet: no model beats a constant prediction."
    elif skill.tone == "doubt" and summary.beats_constant:
        headline = "Ship nothing yet: on fresh rows, a constant does as well."
    elif len(headline) > _MAX_HEADLINE_LENGTH:
        headline = what_to_ship(summary, names=False)

    if certificate is None or is_blend or len(summary.members) == 1:
        gain = _cross_validated_gain(summary)
    else:
        gain = _test_gain(certificate)
    if certificate is None:
        confidence = _significance(summary, _NO_CERTIFICATE if is_blend else _AN_ESTIMATE)
        fine_print = ""
    else:
        confidence = _bound(certificate, summary)
        if is_blend and len(summary.members) > 1 and confidence.tone == "doubt":
            answer, verdict = judge_blend(summary, certificate)
            confidence = confidence._replace(
                answer=answer, reason=f"{verdict} {worst_case(certificate)}"
            )
        fine_print = word_details(certificate)
    return Headline(headline, [gain, confidence, skill], fine_print)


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
    found = relative_gain(summary)
    return Answer(question, "Not known" if found is None else _change(found[0]), reason)


def _test_gain(certificate: Certificate) -> Answer:
    rival = certificate.risk + certificate.measured_gain
    return Answer(
        f"Against {certificate.rival}",
        _change(certificate.measured_gain / rival) if rival > 0 else "No difference",
        f"Measured on {counted_units(certificate, 'fresh ')}, against "
        f"{certificate.baseline} alone.",
    )


def _significance(summary: Summary, caveat: str) -> Answer:
    question, found = "How sure we are", relative_gain(summary)
    if found is None or len(summary.members) == 1 or not summary.beats_constant:
        return Answer(question, "Only an estimate", caveat)
    gain, error = found
    if abs(gain) <= 2 * error:
        reason = f"The difference is within two standard errors. {caveat}"
        return Answer(question, "Could be chance", reason, "doubt")
    reason = f"The difference is over two standard errors. {caveat}"
    if gain > 0:
        return Answer(question, "Likely a real gain", reason, "good")
    return Answer(question, "Likely a real loss", reason, "doubt")


def _bound(certificate: Certificate, summary: Summary) -> Answer:
    question, percent = "How sure we are", f"{100 * certificate.confidence:g}%"
    if certificate.gain == 0 == certificate.measured_gain and len(summary.members) == 1:
        return Answer(question, "No gain to prove", certificate.verdict)
    if not certificate.gain > 0:
        return Answer(question, "No gain proven", certificate.verdict, "doubt")
    answer = {
        "finite-sample": f"{percent} sure of a gain",
        "asymptotic": f"About {percent} sure",
        "heuristic": "Likely, not proven",
    }[certificate.kind]
    return Answer(question, answer, certificate.verdict, "good")


def _against_constant(summary: Summary, test: ScoredRows | None) -> Answer:
    question, where = "Against no model at all", "in cross-validation"
    constant, own = summary.constant_loss, summary.honest_loss
    if summary.beats_constant and test is not None and len(test.target) >= _MIN_TEST_ROWS:
        where = "on the fresh rows"
        target, objective = test.target, objective_of(test.mixture.loss, test.target.n_classes)
        constant = test.loss_of(target.repeat(target.best_constant(objective)))
        own = test.loss_of(test.mixture.combine(test.predictions))
    reason = (
        f"The {loss_words(summary)} {where}, beside that of the best prediction that ignores "
        "every column."
    )
    if not (summary.beats_constant and own < constant and constant > 0):
        return Answer(question, "No clear gain", reason, "doubt")
    if summary.loss == "squared_error":
        reason += f" Its root falls from {number(constant**0.5)} to {number(own**0.5)}."
    return Answer(question, _change(1 - own / constant), reason)
