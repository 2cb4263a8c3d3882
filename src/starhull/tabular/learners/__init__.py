"""The portfolio's learners. Each takes a table's own matrix, and yields ever richer models."""
