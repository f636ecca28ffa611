"""File systems, commits, Examples folders, and TFRecord and Parquet files."""
