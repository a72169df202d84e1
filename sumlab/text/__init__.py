"""Words, subwords and sentences."""
