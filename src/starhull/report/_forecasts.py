"""What the terminal and the page say of a forecast."""

from pathlib import Path
from typing import Any

from starhull._runtime import as_json, counted
from starhull.forecasting import Forecast, ForecastSummary
from starhull.losses import loss_label
from starhull.report._blocks import Answer, Block, Facts, Heading, Paragraph, Section, Table
from starhull.report._text import capital, number, share

_STATISTICS = {
    "median": "Medians: a value is as likely to be above as below. They do not add up to totals.",
    "mean": "Means, which add up to totals over series and times.",
}
_RAGGED = {
    "with_gaps": "with absent rows",
    "with_blanks": "with blank values",
    "late_starts": "starting late",
    "ended": "ending early",
    "constant": "never changing",
    "with_zeros": "with zeros",
    "intermittent": "often 0 (intermittent)",
    "with_negatives": "with negative values",
    "left_out": "left out for having no value",
}


def describe_forecast(summary: ForecastSummary) -> list[Block]:
    """The verdict is last, so that it stays on the screen."""
    members = " + ".join(f"{share(weight)} {name}" for name, weight in summary.members.items())
    verdict = [Paragraph(f"The forecast is {members}."), *answers(summary), headline(summary)]
    return [Heading(f"{subject(summary)}."), facts(summary), ranking(summary), Section("", verdict)]


def subject(summary: ForecastSummary) -> str:
    return (
        f"Forecasting {summary.target} {counted(summary.horizon, 'step')} ahead, for "
        f"{summary.n_series:,} series, from {counted(summary.n_rows, 'row')}"
    )


def baseline(summary: ForecastSummary) -> str:
    return "seasonal naive" if summary.seasons else "the last value"


def facts(summary: ForecastSummary) -> Facts:
    seasons = "None, so the baseline (seasonal_naive) repeats the last value."
    if summary.seasons:
        seasons = (
            f"{' and '.join(map(str, summary.seasons))} steps. The baseline, seasonal naive, "
            f"repeats the last {summary.seasons[0]} values."
        )
    other = f"{capital(summary.statistic)}s, for the loss {summary.loss}. They do not add up."
    predictions = [_STATISTICS.get(summary.statistic, other)]
    if level := summary.interval:
        predictions.append(f"{100 * level:g}% of values should lie between lower and upper.")
    ragged = [f"{n:,} {words}" for key, words in _RAGGED.items() if (n := summary.counts[key])]
    lines = {"One step": [summary.frequency], "Seasons": [seasons], "Predictions": predictions}
    return Facts(lines | {"Series": [", ".join(ragged)] if ragged else [], "Notes": summary.notes})


def ranking(summary: ForecastSummary) -> Section:
    """The leaderboard, and then why any candidate is not on it."""
    rows, failures = [], dict[str, list[str]]()
    for line in summary.leaderboard:
        if line.failure is not None:
            failures.setdefault(line.failure, []).append(line.name)
            continue
        scores = ("" if score is None else number(score) for score in (line.loss, line.mase))
        weight = share(line.weight) if line.weight else ""
        rows.append([line.name, *scores, weight, f"{line.seconds:,.2f} s"])
    header = ["Candidate", f"Scaled {loss_label(summary.loss)}", "MASE", "Weight", "Time"]
    if summary.loss == "absolute_error":  # Once it is scaled, that is MASE.
        header, *rows = ([name, *cells] for name, _, *cells in (header, *rows))
    caption = f"In backtests from {counted(summary.n_origins, 'past time')}; lower is better."
    table = Table(header, rows, summary.members, ["Time"], caption)
    reasons = (Paragraph(f"{', '.join(names)}: {why}", "aside") for why, names in failures.items())
    return Section("Leaderboard", [table, *reasons] if rows else [], "half")


def headline(summary: ForecastSummary) -> Heading:
    """MASE favours medians, so any other forecast is judged by its loss in each series alone."""
    if summary.mase is None or summary.naive_mase is None:
        return Heading("Not tested: there could be no backtest.", "doubt")
    rival, is_median = baseline(summary), summary.statistic == "median"
    rival += "" if is_median else f" by {loss_label(summary.loss)}"
    if not summary.n_beat_naive or (is_median and summary.mase >= summary.naive_mase):
        return Heading(f"The forecast is no better than {rival}.", "doubt")
    if 2 * summary.n_beat_naive < summary.n_scored:
        return Heading(f"The forecast is no better than {rival} in most series.", "doubt")
    if is_median and summary.wape and summary.naive_wape and summary.wape >= summary.naive_wape:
        return Heading(f"The forecast beats {rival} in most series, but not in total.", "doubt")
    return Heading(f"The forecast beats {rival}.", "good")


def answers(summary: ForecastSummary) -> list[Block]:
    """The backtest's scores, each beside the baseline's."""
    if summary.mase is None:
        reason = "The history is too short, or never changes, so the forecast's error is unknown."
        return [Paragraph(reason)]
    rival, period = baseline(summary), "season" if summary.seasons else "step"
    meaning = f"MASE is the mean error, over a series' usual change from {period} to {period}."
    reason = f"{capital(rival)} has {summary.naive_mase:,.3f}. {meaning}"
    if summary.mase > min(line.mase for line in summary.leaderboard if line.mase is not None):
        reason += " Unlike the leaderboard's, it allows for the luck of choosing."
    blocks: list[Block] = [Answer("Backtest MASE", f"{summary.mase:,.3f}", reason)]
    if summary.wape is not None:
        meaning = "WAPE is the total error, as a share of the actual total."
        reason = f"{capital(rival)} has {summary.naive_wape:,.1%}. {meaning}"
        blocks.append(Answer("Backtest WAPE", f"{summary.wape:,.1%}", reason))
    reason = f"Each is judged by its {loss_label(summary.loss)}."
    if summary.statistic != "median":
        reason += " MASE and WAPE favour medians."
    if n_unscored := summary.n_series - summary.n_scored:
        reason += f" Another {n_unscored:,} had too few values or changes to test."
    won = f"{summary.n_beat_naive:,} of {summary.n_scored:,}"
    return [*blocks, Answer(f"Series that beat {rival}", won, reason)]


def forecast_json(result: Forecast, output: Path | None) -> dict[str, Any]:
    """Rows that went to no file are in the object."""
    document = {"output": output and str(output), **result.summary.to_json()}
    if output is None:
        columns = (c.astype(str) if c.dtype.kind == "M" else c for c in result.table.values())
        rows = zip(*(column.tolist() for column in columns), strict=True)
        document["forecast"] = as_json([dict(zip(result.table, row, strict=True)) for row in rows])
    return document
