"""`rtl fit`: trains the tracker's networks on labeled sequences and simulated scenes. Start at `fit.py`."""
