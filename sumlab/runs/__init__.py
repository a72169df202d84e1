"""Stages, the studies that are made of them, and their results."""
