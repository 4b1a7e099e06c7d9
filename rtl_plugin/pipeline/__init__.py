"""Complete runs: from sources to result files, videos and the report. Start reading at `frame_loop.py`."""

from .frame_loop import Result, track_source
from .options import Options
from .runner import run_sources, track
from .summary import JobOutcome, RunSummary

__all__ = ["JobOutcome", "Options", "Result", "RunSummary", "run_sources", "track", "track_source"]
