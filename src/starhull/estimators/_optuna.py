"""Turn an Optuna study into a mixture of its trials."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from starhull._runtime import NONNEGATIVE, InputError, empty_predictions, first_few, replacing, warn
from starhull.losses import Loss
from starhull.mixing import Mixture, one_per_row, read_candidates, star

try:
    from optuna import Study
    from optuna.trial import BaseTrial, TrialState
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "starhull.integrations.optuna needs Optuna: pip install 'starhull[optuna]'.",
        name=error.name,
    ) from error

_ATTRIBUTE = "starhull"


@dataclass(frozen=True)
class PredictionFile:
    """One trial's predictions, named by their digest so that files cannot be mixed up.

    Studies store these fields, so they cannot change.
    """

    folder: str
    digest: str
    shape: tuple[int, ...]
    dtype: str

    @property
    def path(self) -> Path:
        return Path(self.folder, f"{self.digest}.npy")

    def write(self, predictions: np.ndarray) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(self.path) as scratch, scratch.open("wb") as stream:
                np.save(stream, predictions, allow_pickle=False)
        except OSError as error:
            raise InputError(
                f"Cannot write predictions in {self.folder} ({error.strerror}): give another "
                "folder=."
            ) from None

    def read(self, trial: int) -> np.ndarray:
        try:
            # Unlike np.load, a map allocates nothing if a damaged header claims a huge shape.
            predictions = np.lib.format.open_memmap(self.path, "r")
        except OSError as error:
            raise InputError(
                f"Cannot read the predictions of trial {trial} from {self.path} "
                f"({error.strerror}). If the files have moved, give their folder=; if they are "
                "lost, choose other trials=."
            ) from None
        except ValueError:
            predictions = None
        if predictions is None or _digest(predictions) != self.digest:
            raise InputError(
                f"{self.path} no longer holds the predictions that trial {trial} recorded: "
                "restore the file, or leave the trial out of trials=."
            )
        return predictions


def _read_all(files: Mapping[int, PredictionFile]) -> dict[int, np.ndarray]:
    """Copies into one store, since a map of each file would use up the file descriptors."""
    shape = (len(files), *next(iter(files.values())).shape)
    store = empty_predictions(shape, np.result_type(*{file.dtype for file in files.values()}))
    for index, (trial, file) in enumerate(files.items()):
        store[index] = file.read(trial)
    return dict(zip(files, store, strict=True))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrialMixture(Mixture):
    """A `starhull.Mixture` whose `members`, `best` and `names` are trial numbers."""

    _files: dict[int, PredictionFile]

    def held_out(self) -> dict[int, np.ndarray]:
        """Read each candidate trial's recorded predictions, as `certify` and `frontier` need."""
        return _read_all(self._files)


def record(
    trial: BaseTrial,
    predictions: Any,
    y: Any = None,
    *,
    cost: float | None = None,
    folder: str | os.PathLike[str] = "starhull-trials",
) -> None:
    """Keep a trial's held-out predictions, for `mix_trials`. Call it in the objective.

    The predictions go to a file, and the trial's user attribute "starhull" says which. A second
    call in one trial supersedes the first.

    Parameters
    ----------
    trial : optuna.Trial
    predictions : array of shape (n,) or (n, k)
        For the same rows, in the same order, in every trial.
    y : array of shape (n,), optional
        Those rows' targets. With them, `mix_trials` can tell that a trial predicted other rows.
    cost : float, optional
        What predicting with this trial's model costs, in the unit of `latency_budget`.
    folder : path
        Where the file goes. Studies may share a folder.

    Examples
    --------
    >>> import optuna, tempfile
    >>> folder = tempfile.TemporaryDirectory()
    >>> study = optuna.create_study()
    >>> for predictions in [0.0, 1.0], [4.0, 5.0]:
    ...     trial = study.ask()
    ...     record(trial, predictions, folder=folder.name)
    ...     _ = study.tell(trial, 0.0)
    >>> mix = mix_trials(study, [1.0, 2.0], loss="squared_error")
    >>> mix.members, mix.weights
    ([0, 1], array([0.75, 0.25]))
    >>> folder.cleanup()
    """
    if not isinstance(trial, BaseTrial):
        raise InputError(f"record takes the objective's trial first; got {type(trial).__name__}.")
    cost = NONNEGATIVE.unless_none("cost", cost)
    candidate = read_candidates({trial.number: predictions})
    targets = None if y is None else _digest_targets(one_per_row(y, "y", candidate))
    values = candidate.arrays[0].reshape(-1) if candidate.n_columns == 1 else candidate.arrays[0]
    file = PredictionFile(_absolute(folder), _digest(values), values.shape, values.dtype.name)
    file.write(values)
    trial.set_user_attr(_ATTRIBUTE, {"file": asdict(file), "y": targets, "cost": cost})


def mix_trials(
    study: Study,
    y: Any,
    loss: str | Loss = "log_loss",
    *,
    trials: Iterable[int] | None = None,
    costs: Any = None,
    folder: str | os.PathLike[str] | None = None,
    **options: Any,
) -> TrialMixture:
    """The star among a study's completed trials, from the predictions that they recorded.

    Pruned, failed and unfinished trials are skipped. The objective's values play no part, so the
    study may have any directions. See `record` for an example.

    Parameters
    ----------
    study : optuna.Study
    y : array of shape (n,)
        The held-out rows' targets.
    loss : str or starhull.losses.Loss
        As for `starhull.star`.
    trials : iterable of int, optional
        Consider only the trials with these numbers.
    costs : mapping or sequence, optional
        Prediction costs, indexed by trial number. By default, those given to `record`.
    folder : path, optional
        Where the files are, if they have moved since they were recorded.
    **options
        For `starhull.star`, such as `max_models`, `latency_budget` or `metric`.

    Returns
    -------
    TrialMixture
        `study.trials[member].params` gives a member's parameters.
    """
    records = _read_records(study, trials)
    files = {number: _locate(entry["file"], folder) for number, entry in records.items()}
    _check_shapes(files)
    _check_targets(records, files, np.asarray(y))
    needs_costs = options.get("latency_budget") is not None
    mix = star(_read_all(files), y, loss, costs=_read_costs(records, costs, needs_costs), **options)
    # The sampler and the pruner may have adapted to these rows; a study does not record whether.
    return TrialMixture(**vars(replace(mix, chosen_on="adapted")), _files=files)


def _read_records(study: Study, numbers: Iterable[int] | None) -> dict[int, dict[str, Any]]:
    if not isinstance(study, Study):
        raise InputError(f"mix_trials takes an optuna.Study first; got {type(study).__name__}.")
    trials = study.get_trials(deepcopy=False)
    if numbers is not None:
        wanted = set(numbers)
        if unknown := wanted - {trial.number for trial in trials}:
            raise InputError(
                f"trials holds {unknown.pop()!r:.40}, which is not a trial number of this study."
            )
        trials = [trial for trial in trials if trial.number in wanted]
    completed = {t.number: t.user_attrs for t in trials if t.state == TrialState.COMPLETE}
    if not completed:
        raise InputError(
            f"None of the {len(trials)} trials has completed, and pruned, failed and running "
            "trials are skipped: run more with study.optimize."
        )
    records = {n: attrs[_ATTRIBUTE] for n, attrs in completed.items() if _ATTRIBUTE in attrs}
    if not records:
        raise InputError(
            "No completed trial has recorded its predictions: "
            "call record(trial, predictions) in the objective, and run more trials."
        )
    if len(records) < len(completed):
        warn(
            f"Left out {_describe(n for n in completed if n not in records)}, which recorded no "
            "predictions. study.enqueue_trial(params) runs a trial again."
        )
    return records


def _locate(entry: dict[str, Any], folder: str | os.PathLike[str] | None) -> PredictionFile:
    directory = entry["folder"] if folder is None else _absolute(folder)
    return PredictionFile(directory, entry["digest"], tuple(entry["shape"]), entry["dtype"])


def _absolute(folder: str | os.PathLike[str]) -> str:
    return str(Path(folder).expanduser().resolve())


def _check_shapes(files: dict[int, PredictionFile]) -> None:
    [(usual, _)] = Counter(file.shape for file in files.values()).most_common(1)
    if wrong := [number for number, file in files.items() if file.shape != usual]:
        raise InputError(
            f"The predictions of {_describe(wrong)} differ in shape from the others': "
            f"{files[wrong[0]].shape}, not {usual}. Every trial must predict the same rows and "
            "classes: hold out one set of rows, or choose trials= that did."
        )


def _check_targets(
    records: dict[int, dict[str, Any]], files: dict[int, PredictionFile], y: np.ndarray
) -> None:
    n_rows = next(iter(files.values())).shape[0]
    if y.size != n_rows:
        raise InputError(
            f"y has shape {y.shape}, but the trials predicted {n_rows} rows: "
            "give the targets of the held-out rows."
        )
    accepted = (None, _digest_targets(y))
    if wrong := [number for number, entry in records.items() if entry["y"] not in accepted]:
        raise InputError(
            f"y differs from the targets recorded by {_describe(wrong)}. Every trial must predict "
            "the rows of y, in order: split with a fixed random_state, or choose trials= that did."
        )


def _digest(array: np.ndarray) -> str:
    """A name for the array's type, shape and values."""
    hasher = hashlib.sha256(f"{array.dtype.str}{array.shape}".encode())
    hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()[:32]


def _digest_targets(y: np.ndarray) -> str:
    """The same for equal targets, whatever container and type they come in."""
    try:
        return _digest(y.reshape(-1).astype(np.float64))
    except (TypeError, ValueError):
        return _digest(np.array([str(label) for label in y.reshape(-1).tolist()]))


def _read_costs(
    records: dict[int, dict[str, Any]], costs: Any, are_needed: bool
) -> list[float] | None:
    if costs is None:
        known = {n: entry["cost"] for n, entry in records.items() if entry["cost"] is not None}
    else:
        known = dict(costs.items() if hasattr(costs, "items") else enumerate(costs))
    lacking = [number for number in records if number not in known]
    if lacking and (are_needed or costs is not None):
        raise InputError(
            f"There is no cost for {_describe(lacking)}: give cost= to record, "
            "or costs= indexed by trial number."
        )
    return None if lacking else [known[number] for number in records]


def _describe(trials: Iterable[int]) -> str:
    numbers = list(trials)
    return f"trial{'s' * (len(numbers) > 1)} {first_few(numbers, 5)}"
