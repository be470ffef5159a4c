"""Learners: short programs over the grower."""
