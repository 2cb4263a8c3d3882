"""The mathematics behind starhull, to compute with: checks, complexities, bounds, sample sizes.

Numbered results are those of Vijaykumar (2021), "Localization, Convexity, and Star Aggregation".
To decide whether a fitted mixture is good, use `starhull.certify`, which is far tighter.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Every name in __init__.pyi is public, except those that only the commands use.
_FOR_PLAN = ("plan_for_constants", "plan_for_table")
_FOR_REPRODUCE = ("TITLES", "plot_destinations", "run_experiment", "save_plot")
for _name in (*_FOR_PLAN, *_FOR_REPRODUCE):
    __all__.remove(_name)
