"""Scoring a detector. `dataset.evaluate` is the way in."""
