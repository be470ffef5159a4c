"""What the engine runs on: compiled kernels, workers, their store, and progress."""
