"""Pegasus, BART and T5 checkpoints, to and from the format of Hugging Face."""
