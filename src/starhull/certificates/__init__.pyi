from ._certificate import Certificate as Certificate
from ._certify import certify as certify
