"""Labels: what they mean, and deriving them from post-edits, references or a memory."""
