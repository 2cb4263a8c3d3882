"""A table once it is numbers: the `Dataset`, and how its rows are related."""
