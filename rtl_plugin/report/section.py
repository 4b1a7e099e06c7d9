"""The report section of one source. It is built frame by frame in bounded memory, and exported as JSON data."""

import heapq
import logging
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.errors import MissingExtraError
from ..core.tracks import TrackTable
from ..evaluation import Scorer
from ..evaluation.events import find_transfers
from ..evaluation.switches import find_switches
from ..io.mot import Labels
from .drawing import get_track_color
from .frame_result import FrameResult
from .thumbnails import encode_context_thumbnail, format_data_url
from .track_timelines import THUMBNAIL_SLOT_COUNT, TrackTimeline

log = logging.getLogger(__name__)

MAX_TRACKS = 1000  # The longest tracks are retained.
MAX_EVENTS = 1000  # Of switches, and separately of transfers. The earliest are retained.
MAX_CHART_STEPS = 1000


class CountChart:
    """A count over time in at most `MAX_CHART_STEPS` steps. In a long video, a step is the maximum over several frames.

    Attributes:
        steps: Start time in seconds, and count, of each step.
    """

    def __init__(self) -> None:
        self.steps: list[tuple[float, int]] = []
        self._frame_count = 0
        self._frames_per_step = 1

    def add_count(self, time: float, count: int) -> None:
        """Add the count of the next frame."""
        if self._frame_count == MAX_CHART_STEPS * self._frames_per_step:
            pairs = zip(self.steps[::2], self.steps[1::2], strict=True)
            self.steps = [(start, max(first, second)) for (start, first), (_, second) in pairs]
            self._frames_per_step *= 2
        if self._frame_count % self._frames_per_step:
            time, step_count = self.steps.pop()
            count = max(count, step_count)
        self.steps.append((time, count))
        self._frame_count += 1


class ReportSection:
    """Collects the data of one section.

    Call `score_tracks` first if there are labels, then `add_frame` and `add_timeline`, and finally `export_data`.

    Args:
        has_images: Whether to collect the thumbnails of switches and transfers.
    """

    def __init__(self, has_images: bool) -> None:
        self._has_images = has_images
        self._frame_count = 0
        self._last_time = 0.0
        self._track_count = 0
        self._class_names: set[str] = set()
        self._longest_tracks: list[tuple[int, int, TrackTimeline]] = []  # Min-heap by frame count, then negated id.
        self._track_chart = CountChart()
        self._label_chart = CountChart()
        self._label_counts: np.ndarray | None = None  # Indexed by frame number.
        self._evaluation: dict[str, Any] = {"metrics": None, "switches": None, "transfers": None}
        self._pending_views: dict[int, list[tuple[dict[str, Any], np.ndarray]]] = defaultdict(list)  # By frame number.

    def score_tracks(self, name: str, tracks: TrackTable, class_names: Mapping[int, str], labels: Labels) -> None:
        """Score a finished result, and find its identity switches and transfers. A missing scorer is a warning.

        Args:
            name: The sequence name.
            tracks: All track rows, sorted by frame.
            class_names: Class name by class id.
            labels: The ground truth.

        Raises:
            InputError: `labels` cannot be scored.
        """
        if len(scored_labels := labels.select_scored()):
            self._label_counts = np.bincount(scored_labels.frames)
        try:
            scorer = Scorer({name: labels})
        except MissingExtraError as error:
            log.warning("the report has no scores: %s", error)
            return
        self._evaluation["metrics"] = scorer.measure_sequence(name, tracks, class_names)
        switches = find_switches(scorer, name, tracks, class_names)
        self._evaluation["switches"] = self._describe_events(
            tracks, [((event.previous_row, event.label_id), (event.row, event.label_id)) for event in switches]
        )
        try:
            transfers = find_transfers(scorer, name, tracks, class_names)
        except MissingExtraError as error:
            log.warning("the report has no identity transfers: %s", error)
            return
        self._evaluation["transfers"] = self._describe_events(
            tracks,
            [((event.previous_row, event.previous_label_id), (event.row, event.label_id)) for event in transfers],
        )

    def add_frame(self, result: FrameResult) -> None:
        """Add the next frame to the charts, and to the switches and transfers that show it."""
        frame = result.frame
        self._frame_count = frame.number
        self._last_time = frame.time
        self._track_chart.add_count(frame.time, len(result.tracks))
        if self._label_counts is not None:
            self._label_chart.add_count(frame.time, int(self._label_counts[frame.number : frame.number + 1].sum()))
        for view, box in self._pending_views.pop(frame.number, []):
            view["time"] = frame.time
            if self._has_images and (image := frame.load_image()) is not None:
                view["image"] = format_data_url(encode_context_thumbnail(image, box, view["id"]))

    def add_timeline(self, timeline: TrackTimeline) -> None:
        """Add the timeline of a track that has ended."""
        self._track_count += 1
        self._class_names.add(timeline.class_name)
        timeline.prune_thumbnails(self._last_time / THUMBNAIL_SLOT_COUNT)
        push = heapq.heappush if len(self._longest_tracks) < MAX_TRACKS else heapq.heappushpop
        push(self._longest_tracks, (timeline.frame_count, -timeline.track_id, timeline))

    def export_data(self) -> dict[str, Any]:
        """Return the input of the section template. Positions on the time axis are percentages of the duration."""
        longest_first = sorted(self._longest_tracks, reverse=True)
        return self._evaluation | {
            "frame_count": self._frame_count,
            "duration": self._last_time + self._frame_interval,
            "track_count": self._track_count,
            "class_names": sorted(self._class_names),
            "track_steps": [(self._compute_position(time), count) for time, count in self._track_chart.steps],
            "label_steps": [(self._compute_position(time), count) for time, count in self._label_chart.steps],
            "tracks": [self._describe_timeline(timeline) for *_, timeline in longest_first],
        }

    @property
    def _frame_interval(self) -> float:
        return self._last_time / (self._frame_count - 1) if self._last_time else 1

    def _compute_position(self, time: float) -> float:
        return round(100 * time / (self._last_time + self._frame_interval), 3)

    def _describe_timeline(self, timeline: TrackTimeline) -> dict[str, Any]:
        timeline.prune_thumbnails(self._last_time / THUMBNAIL_SLOT_COUNT)
        return _describe_track_id(timeline.track_id) | {
            "class_name": timeline.class_name,
            "start": timeline.first_time,
            "end": timeline.last_time + self._frame_interval,
            "spans": [
                [self._compute_position(start), self._compute_position(end + self._frame_interval)]
                for start, end in timeline.spans
            ],
            "thumbnails": [
                {
                    "frame_number": thumbnail.frame_number,
                    "time": thumbnail.time,
                    "position": self._compute_position(thumbnail.time),
                    "image": format_data_url(thumbnail.jpeg),
                }
                for thumbnail in timeline.thumbnails
            ],
        }

    def _describe_events(self, tracks: TrackTable, events: list[tuple[tuple[int, int], ...]]) -> dict[str, Any]:
        """Describe events that are each a (row of `tracks`, label id) pair from before and another from after."""
        view_pairs = [[self._request_view(tracks, *match) for match in event] for event in events[:MAX_EVENTS]]
        return {"count": len(events), "view_pairs": view_pairs}

    def _request_view(self, tracks: TrackTable, row: int, label_id: int) -> dict[str, Any]:
        """Return the description of one box, whose time and image `add_frame` sets later."""
        frame_number = int(tracks.frames[row])
        view = _describe_track_id(int(tracks.ids[row]))
        view |= {"label_id": label_id, "frame_number": frame_number, "time": 0, "image": None}
        self._pending_views[frame_number].append((view, tracks.boxes[row]))
        return view


def _describe_track_id(track_id: int) -> dict[str, Any]:
    return {"id": track_id, "color": "#" + bytes(get_track_color(track_id)).hex()}
