"""The one trainer and its input pipeline."""
