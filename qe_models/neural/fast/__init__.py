"""Faster ways to run the same network: without padding, in int8, and as CUDA graphs."""
