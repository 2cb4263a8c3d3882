"""Turn an Optuna study into a mixture of its trials."""

from starhull.estimators import TrialMixture, mix_trials, record

__all__ = ["TrialMixture", "mix_trials", "record"]
