"""The star of two generalized linear models under the floored log loss.

Many small problems (starts, folds) are solved side by side as *lanes*, so that one matrix product
scores them all. Coefficients have shape (lanes, scores, columns).
"""
