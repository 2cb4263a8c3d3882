"""The sources' claims, runnable."""
