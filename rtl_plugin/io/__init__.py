"""Readers and writers for MOT text, CSV, sequences, images, videos and live sources."""
