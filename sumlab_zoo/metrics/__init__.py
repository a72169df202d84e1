"""The metrics that need a model. setup.py lists them under `sumlab.metrics`."""
