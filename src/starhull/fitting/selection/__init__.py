"""Cross-validating candidates, choosing among them and refitting the chosen."""
