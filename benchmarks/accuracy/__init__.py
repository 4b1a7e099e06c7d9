"""Tracking accuracy with leave-one-video-out cross-validation. See `python -m benchmarks.accuracy --help`."""
