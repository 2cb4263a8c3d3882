"""What to ship and how much it helps, in plain sentences."""

from starhull.model import Summary


def loss_words(summary: Summary) -> str:
    """The loss's name as it reads in a sentence."""
    return {"brier": "Brier score", "huber": "Huber loss", "poisson": "Poisson deviance"}.get(
        summary.loss, summary.loss.replace("_", " ")
    )


def what_to_ship(summary: Summary) -> str:
    """The members and their shares."""
    members = summary.members
    if len(members) == 1:
        return f"Ship one model: {next(iter(members))}."
    terms = " + ".join(f"{share(weight)} {name}" for name, weight in members.items())
    return f"Ship {'two' if len(members) == 2 else len(members)} models: {terms}."


def how_much_it_helps(summary: Summary) -> str:
    """The honest gain over the best single model, and how it compares with the noise."""
    if not summary.beats_constant:
        return (
            "Nothing beats the constant by more than chance: a prediction that ignores every "
            "column does as well. Check the target, or bring more rows or more telling columns."
        )
    if len(summary.members) == 1:
        return "It has no partner: none lowered the loss, or none was allowed."
    single, mixed = summary.honest_single_loss, summary.honest_loss
    if single == 0 or summary.gain_standard_error is None:
        return "These rows do not show whether that beats the best single model."
    gain, error = (single - mixed) / single, summary.gain_standard_error / single
    sentence = (
        f"On rows that did not choose it, the mixture's {loss_words(summary)} is {abs(gain):.2%} "
        f"{'lower' if gain >= 0 else 'higher'} than the best single model's "
        f"(standard error {error:.2%})."
    )
    if abs(gain) <= 2 * error:
        return f"{sentence} That could be chance."
    return sentence if gain > 0 else f"{sentence} Consider --max-models 1."


def share(weight: float) -> str:
    """A weight as a percentage that never rounds a member away."""
    if 0 < weight < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= weight < 1 else f"{weight:.0%}"
