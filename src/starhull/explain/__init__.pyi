from ._shapley import Explainer as Explainer, ShapleyValues as ShapleyValues
