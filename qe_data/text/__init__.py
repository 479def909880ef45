"""Text processing: words, languages, scripts, numbers, placeholders, similarity and TER."""
