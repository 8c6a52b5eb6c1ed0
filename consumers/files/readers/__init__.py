"""CSV, JSON Lines and Parquet as chunks of records."""
