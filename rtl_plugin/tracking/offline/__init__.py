"""The offline tracker. It records an online pass, and refines the recording with future frames (`refinement.py`)."""

from .offline_tracker import OfflineTracker

__all__ = ["OfflineTracker"]
