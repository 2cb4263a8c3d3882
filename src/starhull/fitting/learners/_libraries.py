"""The learners whose libraries need OpenMP, which some systems lack."""

from collections.abc import Iterable

from starhull._runtime import warn
from starhull.fitting.learners._base import Learner
from starhull.fitting.learners._forest import ExtraTrees
from starhull.fitting.learners._leafwise import LeafwiseBoosting

# treelite turns other libraries' trees into parts.
_LIBRARIES = {LeafwiseBoosting: ("lightgbm", "treelite"), ExtraTrees: ("treelite",)}


def unavailable(learners: Iterable[Learner]) -> tuple[type, ...]:
    """The classes of those that cannot run here. It warns if there are any."""
    kinds = {type(learner) for learner in learners} & _LIBRARIES.keys()
    needed = sorted({name for kind in kinds for name in _LIBRARIES[kind]})
    if missing := [name for name in needed if not _loads(name)]:
        warn(
            f"The system's OpenMP library cannot be loaded by {' or '.join(missing)}, so some tree "
            "models are left out, and long tables get worse models. Install libgomp1 (apt), "
            "libgomp (dnf, apk) or libomp (brew)."
        )
    return tuple(kind for kind in kinds if {*missing} & {*_LIBRARIES[kind]})


def _loads(library: str) -> bool:
    try:
        __import__(library)
    except OSError:
        return False
    return True
