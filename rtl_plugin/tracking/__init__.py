"""Data association: from detections, camera motion and embeddings to track ids. Start at `online.py`."""
