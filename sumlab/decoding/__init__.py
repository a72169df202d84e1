"""The one search, and the summarizer built on it."""
