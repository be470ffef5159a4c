"""AVC sets, criteria, bounds and the search for a split: arrays in, arrays out."""
