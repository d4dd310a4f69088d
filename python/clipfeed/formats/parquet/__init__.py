"""Parquet files with videos or images inside. pyarrow's reader is slow to import, so import these late."""
