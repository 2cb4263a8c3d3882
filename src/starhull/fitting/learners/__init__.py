"""The models of the portfolio, their encoders, and the adapter for estimators."""
