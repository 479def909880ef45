"""From users' files to rows under the standard column names, and back."""
