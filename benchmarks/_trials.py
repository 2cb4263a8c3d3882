"""Candidates that are not in the portfolio, for `portfolio.py` to store beside those that are.

To try an idea, add it here. These two did not earn their time.
"""


def trials(recipes):
    return {
        "boosting_pairs": recipes["boosting"].having(depth=2, learning_rate=0.1),
        "kernel_formulas": recipes["kernel"].with_formulas(),
    }
