"""Delimited text. It has no footer, so it is read twice: a scan finds its rows and types, and then it is a shard like
any other. Arrow splits the cells. Start at `opening.py`."""
