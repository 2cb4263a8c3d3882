from ._assumptions import Assumptions as Assumptions
from ._certificate import Certificate as Certificate
from ._certify import certify as certify
from ._fresh import certify_fresh as certify_fresh
from ._wording import word_details as word_details
