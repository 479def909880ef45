"""A model on disk or on the Hub: its metadata, finding it, and publishing it."""
