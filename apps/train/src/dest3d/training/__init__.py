"""Training on Lightning. `run.train` is the way in."""
