"""Bounds, intervals, and tests on a stream of rows."""
