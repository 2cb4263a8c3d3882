from ._exported import Exported as Exported
from ._write import write_exported as write_exported
