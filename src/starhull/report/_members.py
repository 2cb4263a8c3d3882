"""The page's section on the members, and on whether two of them beat one."""

from starhull.mixing import Certificate, word_details
from starhull.model import Summary
from starhull.report._blocks import Answer, Block, Paragraph, Shares
from starhull.report._verdict import (
    counted_units,
    how_much_it_helps,
    judge_blend,
    relative_gain,
    what_it_costs,
    worst_case,
)

_AN_ESTIMATE = (
    "This is an estimate from cross-validation, not a guarantee. A bound needs rows that "
    "took no part in the fit."
)
_NO_CERTIFICATE = (
    "This is an estimate, not a guarantee. The rows that chose a blend can certify only the "
    "winner and one partner."
)
_HOW_SURE = "How sure we are"


def describe_members(
    summary: Summary, certificate: Certificate | None, is_blend: bool = False
) -> list[Block]:
    """A blend's certificate is from the rows that chose it, and any other from test rows."""
    shares = Shares(summary.members, what_it_costs(summary))
    if len(summary.members) == 1 or not summary.beats_constant:
        return [shares, Paragraph(how_much_it_helps(summary))]
    if certificate is None:
        caveat = _NO_CERTIFICATE if is_blend else _AN_ESTIMATE
        return [shares, _cross_validated_gain(summary), _significance(summary, caveat)]
    gain, confidence = _test_gain(certificate), _bound(certificate)
    if is_blend:
        gain = _cross_validated_gain(summary)
    if is_blend and not certificate.gain > 0:
        answer, verdict = judge_blend(summary, certificate)
        confidence = Answer(_HOW_SURE, answer, f"{verdict} {worst_case(certificate)}")
    basis = Paragraph(word_details(certificate), "aside", "What the bound rests on.")
    return [shares, gain, confidence, basis]


def _change(gain: float) -> str:
    if gain >= 0.9995:
        return "Almost no loss"
    digits = 2 if abs(gain) < 0.1 else 1
    return f"{abs(gain):.{digits}%} {'lower' if gain >= 0 else 'higher'} loss"


def _cross_validated_gain(summary: Summary) -> Answer:
    question, reason = "Against the best single model", how_much_it_helps(summary)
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
    if gain is None:
        return Answer(_HOW_SURE, "Only an estimate", caveat)
    if gain.sign == 0:
        reason = f"The difference is within two standard errors. {caveat}"
        return Answer(_HOW_SURE, "Could be chance", reason)
    reason = f"The difference is over two standard errors. {caveat}"
    if gain.sign > 0:
        return Answer(_HOW_SURE, "Likely a real gain", reason, "good")
    return Answer(_HOW_SURE, "Likely a real loss", reason, "doubt")


def _bound(certificate: Certificate) -> Answer:
    percent = f"{100 * certificate.confidence:g}%"
    if not certificate.gain > 0:
        return Answer(_HOW_SURE, "Too close to call", certificate.verdict)
    answer = {
        "finite-sample": f"{percent} sure of a gain",
        "asymptotic": f"About {percent} sure",
        "heuristic": "Likely, not proven",
    }[certificate.kind]
    return Answer(_HOW_SURE, answer, certificate.verdict, "good")
