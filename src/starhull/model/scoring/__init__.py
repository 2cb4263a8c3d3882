"""Scores on rows with targets: their intervals, their segments, and another model beside them."""
