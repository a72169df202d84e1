"""Layers that more than one system can use."""
