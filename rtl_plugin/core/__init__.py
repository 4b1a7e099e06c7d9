"""Types and utilities that all other packages share: boxes, detections, tracks, errors and file writing."""
