"""What a system is, and a trained one on disk."""
