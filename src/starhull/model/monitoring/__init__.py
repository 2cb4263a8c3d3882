"""Watching batches of new rows for drift and for a rise in the loss."""
