"""Standard errors and tables of coefficients."""
