"""The star of two generalized linear models under the floored log loss.

The optimiser makes many small runs (one per start and fold) as a batch, so that one matrix product
scores them all. Coefficients have shape (runs, scores, columns).
"""
