from ._exported import Exported as Exported
from ._write import EXPORT as EXPORT, write_exported as write_exported
