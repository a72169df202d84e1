"""Stages keyed by content, and the studies built from them."""
