"""Everything that a blend found. Reports print from this alone."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from starhull._runtime import as_json
from starhull.mixing import Certificate
from starhull.model import ScoredRows, Summary, Task
from starhull.tables import Schema

# The keys of a summary that a blend's JSON does not have.
_ONLY_OF_FITS = {
    *("seed", "time", "time_range", "latency", "latency_budget", "max_weight", "largest_weight"),
    *("exposure", "increasing", "decreasing", "family", "coefficients", "curves"),
    *("options", "origin", "importance", "worst_segments"),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class BlendResult:
    """What `blend_files` found.

    Attributes
    ----------
    schema : Schema
        The target and its classes. It has no features.
    summary : Summary
        The leaderboard, the honest losses, and the notes on how files were read. Files do not
        tell how long their models took, so the leaderboard's seconds are NaN.
    scored : ScoredRows
        The mixture, and the out-of-fold predictions of its members and the winner, with the truth.
        Classes are indices into `schema.classes`.
    certificate : Certificate or None
        None unless the members are the winner and at most one partner.
    metric_scores : dict or None
        The user's metric for the "mixture" and the "best" model, on the rows that chose them.
    files, test_files : dict
        Each model's path.
    output : Path or None
        The submission that was written.
    """

    schema: Schema
    task: Task
    summary: Summary
    scored: ScoredRows
    certificate: Certificate | None
    metric_scores: dict[str, float] | None
    files: dict[str, Path]
    test_files: dict[str, Path]
    output: Path | None

    def to_json(self) -> dict[str, Any]:
        """All but the arrays, as plain values. What is not finite is None."""
        summary, certificate = self.summary, self.certificate
        leaderboard = [
            {
                "name": line.name,
                "loss": line.loss,
                "weight": line.weight,
                "file": self.files[line.name],
                "test_file": self.test_files.get(line.name),
            }
            for line in summary.leaderboard
        ]
        document = {
            "members": summary.members,
            "best": self.scored.mixture.best,
            "honest_gain": summary.honest_single_loss - summary.honest_loss,
            "certificate": certificate and asdict(certificate) | {"text": str(certificate)},
            "metric_scores": self.metric_scores,
            "output": self.output,
            "target": self.schema.target,
            "task": self.schema.task,
            "classes": self.schema.classes,
            **{key: v for key, v in summary.to_json().items() if key not in _ONLY_OF_FITS},
            "leaderboard": leaderboard,
        }
        return as_json(document)
