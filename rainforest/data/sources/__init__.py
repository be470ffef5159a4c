"""What a user passes as `data`, as shards that workers can read. Start at `opening.py`."""
