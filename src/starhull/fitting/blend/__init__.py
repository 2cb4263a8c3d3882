"""Mixing other tools' files of predictions."""
