"""Statistics of a whole corpus or memory: filtering it, and proposing its terms."""
