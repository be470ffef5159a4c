"""Parquet files and tables in memory, as shards that workers can read. Start at `source.py`."""
