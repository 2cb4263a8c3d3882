from ._certificate import Certificate as Certificate
from ._certify import certify as certify, certify_fresh as certify_fresh
from ._wording import (
    Assumptions as Assumptions,
    word_details as word_details,
    word_worst_case as word_worst_case,
)
