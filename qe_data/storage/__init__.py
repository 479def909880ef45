"""Atomic outputs, the overwrite rule, and checksums of stored files."""
