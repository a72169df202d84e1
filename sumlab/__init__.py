"""A JAX suite that reimplements and compares text summarizers."""
