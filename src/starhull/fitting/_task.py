from starhull.fitting._plan import FitPlan as TableTask  # noqa: F401
