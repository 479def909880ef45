"""The translation memory: its index, and the search for matches under the leak rule."""
