"""The report: one self-contained HTML file without scripts."""

import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
from markupsafe import escape

from ..core.files import write_atomically
from ..evaluation import Scorer, Scores

MAX_PAGE_ITEMS = 3000  # Limit on each of tracks, switches and transfers, divided among the sources.
_TICK_INTERVALS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)  # Seconds.
_MAX_TICK_COUNT = 10
# The section of a blurred source has a further attribute, so it does not match.
_UNBLURRED_SECTION = re.compile(rb'<section id="source-\d+">\s*<h2>(.*?)</h2>.*?</section>', re.DOTALL)
_IMAGE_ELEMENT = re.compile(rb"<img [^>]*>")


def write_report(path: Path, sections: list[dict[str, Any]], error_messages: list[str]) -> Scores | None:
    """Write the report.

    Args:
        path: The HTML file.
        sections: For each source, `ReportSection.export_data()` with the further keys `name`, `video_name`,
            `provenance`, `is_complete` and `is_blurred`.
        error_messages: Shown at the top of the page.

    Returns:
        The scores on the page, or None if no source was scored.
    """
    metrics = {section["name"]: section["metrics"] for section in sections if section["metrics"]}
    scores = Scorer({}).pool_measurements(metrics) if metrics else None
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"format_time": _format_time, "compute_ticks": _compute_ticks, "quote_name": _quote_name}
    template = environment.get_template("report.html")
    page = template.stream(sections=sections, scores=scores, error_messages=error_messages)
    with write_atomically(path) as temporary_path:
        page.dump(str(temporary_path), encoding="utf-8", errors="replace")
    return scores


def truncate_section(section: dict[str, Any], source_count: int) -> dict[str, Any]:
    """Return `section` with only its longest tracks and earliest events, for a page of `source_count` sources."""
    item_count = max(MAX_PAGE_ITEMS // source_count, 3)
    truncated = section | {"tracks": section["tracks"][:item_count]}
    for key in ("switches", "transfers"):
        if events := section[key]:
            truncated[key] = events | {"view_pairs": events["view_pairs"][:item_count]}
    return truncated


def filter_unblurred_images(page: bytes, source_names: Iterable[str]) -> bytes:
    """Return the report `page` without the images of those of `source_names` that it shows without blurring."""
    headings = {escape(name).encode(errors="replace") for name in source_names}

    def filter_section(match: re.Match[bytes]) -> bytes:
        return _IMAGE_ELEMENT.sub(b"", match[0]) if match[1] in headings else match[0]

    return _UNBLURRED_SECTION.sub(filter_section, page)


def _format_time(seconds: float, decimals: int = 1) -> str:
    """Format a time as M:SS.S, or from one hour as H:MM:SS.S."""
    minutes, seconds = divmod(round(seconds, decimals), 60)
    hours, minutes = divmod(int(minutes), 60)
    prefix = f"{hours}:{minutes:02d}" if hours else str(minutes)
    width = 3 + decimals if decimals else 2
    return f"{prefix}:{seconds:0{width}.{decimals}f}"


def _compute_ticks(duration: float) -> list[int]:
    """Return the times, in seconds, of the ticks on an axis of `duration` seconds."""
    intervals = (*_TICK_INTERVALS, 3600 * math.ceil(duration / (3600 * _MAX_TICK_COUNT)))
    interval = next(interval for interval in intervals if duration / interval <= _MAX_TICK_COUNT)
    return list(range(0, math.ceil(duration * 0.97), interval))


def _quote_name(file_name: str) -> str:
    return quote(os.fsencode(file_name))
