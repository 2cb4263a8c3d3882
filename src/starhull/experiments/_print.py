"""Outcomes on a terminal, and for scripts."""

from dataclasses import asdict
from math import inf, isfinite
from pathlib import Path
from typing import Any

from starhull.experiments._outcome import Check
from starhull.experiments._registry import TITLES
from starhull.report import one_line


def describe(name: str, checks: list[Check], plot: Path) -> str:
    """Each claim with its verdict, and under it the measurement and its tolerance."""
    lines = [f"{name}: {TITLES[name]}"]
    for check in checks:
        lines.append(f"  {'agrees' if check.agrees else 'DISAGREES':<9}  {check.claim}")
        lines.append(f"{'':13}{check.quantity}: {check.measured:.6g} ({_allowed(check)})")
    return "\n".join([*lines, f"  Saved {one_line(str(plot))}", ""])


def to_json(name: str, checks: list[Check], plot: Path) -> dict[str, Any]:
    """The same as `describe`. JSON has no infinity or NaN, so those are null."""
    entries = [
        asdict(check)
        | {key: _finite(getattr(check, key)) for key in ("measured", "low", "high")}
        | {"agrees": check.agrees}
        for check in checks
    ]
    return {"name": name, "title": TITLES[name], "plot": str(plot), "checks": entries}


def _allowed(check: Check) -> str:
    if check.low == -inf:
        return f"allowed: at most {check.high:.6g}"
    if check.high == inf:
        return f"allowed: at least {check.low:.6g}"
    return f"allowed: {check.low:.6g} to {check.high:.6g}"


def _finite(value: float) -> float | None:
    return float(value) if isfinite(value) else None
