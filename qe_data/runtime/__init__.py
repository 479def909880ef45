"""Shared infrastructure: errors, options, threads, hardware and text generation."""
