"""Simulated scenes, detections and embeddings for `rtl fit`. They use no footage, labels or trained weights."""
