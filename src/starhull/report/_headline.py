"""The top of the page: what to ship, how much better it is, and how sure we are."""

from starhull.losses import objective_of
from starhull.mixing import Certificate, word_details
from starhull.model import Evaluation, ScoredRows, Summary
from starhull.report._blocks import Answer, Block, Heading, Paragraph, Shares
from starhull.report._sections import against_expected
from starhull.report._text import number
from starhull.report._verdict import (
    counted_units,
    how_much_it_helps,
    is_of_use,
    judge_blend,
    leak_verdict,
    loss_words,
    on_other_rows,
    overlap_caveat,
    relative_gain,
    what_it_costs,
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
_HOW_SURE = "How sure we are"


def write_headline(
    summary: Summary,
    certificate: Certificate | None,
    test: ScoredRows | None,
    evaluation: Evaluation | None = None,
    kind: str = "Fit",
) -> list[Block]:
    """A blend's certificate is from the rows that chose it, and any other from `test` rows."""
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
    title = leak_verdict(summary) or _recommendation(summary, skill)
    if kind == "Evaluation" and evaluation and evaluation.loss_has_risen:
        title = "The loss has risen since the fit."
    basis = "" if certificate is None else word_details(certificate)
    if kind == "Evaluation" and certificate:
        basis += f" {overlap_caveat(certificate)}"
    return [
        Heading(title),
        *([Shares(summary.members, what_it_costs(summary))] if summary.beats_constant else []),
        Paragraph(on_other_rows(summary)),
        *(Paragraph(warning, "alarm", "Check this first.") for warning in summary.warnings),
        *(
            [against_expected(evaluation, summary)]
            if evaluation and evaluation.loss_has_risen
            else []
        ),
        gain,
        confidence,
        skill,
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
    gain = relative_gain(summary)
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
    gain = relative_gain(summary)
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
        target, objective = test.target, objective_of(test.mixture.loss, test.target.n_classes)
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
