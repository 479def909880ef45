"""Memory evidence: what the best matches and the whole memory say of each word of a translation."""
