"""A finished model: flat trees that know nothing of training."""
