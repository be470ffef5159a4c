"""Second-order boosting: every row's scores, kept beside its block, and the trees that are grown from their slopes."""
