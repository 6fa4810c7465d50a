"""Training. `run.train` is the way in, and `loop.fit` takes the steps."""
