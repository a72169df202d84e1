"""Corpora too large for one process: featurized in parallel, and read back for training."""
