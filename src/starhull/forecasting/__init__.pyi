from ._forecast import forecast as forecast
