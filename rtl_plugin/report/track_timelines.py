"""A summary of each track in bounded memory: the time spans in which it has a box, and its best thumbnails."""

import math
from dataclasses import dataclass, field

import numpy as np

from .frame_result import FrameResult
from .thumbnails import compute_thumbnail_qualities, encode_thumbnail

THUMBNAIL_SLOT_COUNT = 16  # Thumbnails that fit side by side along the report's time axis.
MAX_SPANS = 64  # Above this count, the two spans with the shortest gap are merged.
_SAMPLING_INTERVAL = 0.15  # Minimum seconds between thumbnail candidates.
_MIN_QUALITY_RATIO = 1.1  # A candidate replaces a thumbnail only if its quality is higher by this factor.


@dataclass(frozen=True)
class Thumbnail:
    """A JPEG of one box, with its time in seconds and its score from `compute_thumbnail_qualities`."""

    frame_number: int
    time: float
    quality: float
    jpeg: bytes


@dataclass
class TrackTimeline:
    """The summary of one track.

    Attributes:
        frame_count: The number of frames in which the track has a box.
        spans: Start and end time, in seconds, of each run of consecutive frames.
        thumbnails: In time order.
    """

    track_id: int
    first_frame: int
    last_frame: int = -1
    frame_count: int = 0
    class_name: str = ""
    spans: list[list[float]] = field(default_factory=list)
    thumbnails: list[Thumbnail] = field(default_factory=list)

    @property
    def first_time(self) -> float:
        return self.spans[0][0]

    @property
    def last_time(self) -> float:
        return self.spans[-1][1]

    @property
    def best_thumbnail(self) -> Thumbnail | None:
        return max(self.thumbnails, key=lambda thumbnail: thumbnail.quality, default=None)

    def add_frame(self, frame_number: int, time: float) -> None:
        """Record that the track has a box in this frame."""
        if frame_number == self.last_frame + 1:
            self.spans[-1][1] = time
        else:
            self.spans.append([time, time])
        self.last_frame = frame_number
        self.frame_count += 1
        if len(self.spans) > MAX_SPANS:
            gap_index = min(range(MAX_SPANS), key=lambda index: self.spans[index + 1][0] - self.spans[index][1])
            self.spans[gap_index][1] = self.spans.pop(gap_index + 1)[1]

    def prune_thumbnails(self, min_interval: float) -> None:
        """Retain the best thumbnails that are at least `min_interval` seconds apart."""
        selected: list[Thumbnail] = []
        for thumbnail in sorted(self.thumbnails, key=lambda thumbnail: -thumbnail.quality):
            if all(abs(thumbnail.time - other.time) >= min_interval for other in selected):
                selected.append(thumbnail)
        self.thumbnails = sorted(selected, key=lambda thumbnail: thumbnail.time)


class TimelineCollector:
    """Maintains the timelines of the tracks that have not ended.

    Args:
        expected_duration: The length of the source in seconds, or 0 if it is unknown.
        has_images: Whether to collect thumbnails.
    """

    def __init__(self, expected_duration: float, has_images: bool) -> None:
        self._expected_duration = expected_duration
        self._has_images = has_images
        self._timelines: dict[int, TrackTimeline] = {}
        self._last_sample_time = -math.inf

    def add_frame(self, result: FrameResult) -> list[TrackTimeline]:
        """Add the next frame, and return the timelines of the tracks that end in it."""
        frame = result.frame
        tracks = result.tracks
        timelines = []
        for track_id, class_id in zip(tracks.ids.tolist(), tracks.classes.tolist(), strict=True):
            if track_id not in self._timelines:
                self._timelines[track_id] = TrackTimeline(track_id, frame.number)
            timeline = self._timelines[track_id]
            timeline.add_frame(frame.number, frame.time)
            timeline.class_name = result.get_class_name(class_id)
            timelines.append(timeline)
        is_sample_due = frame.time - self._last_sample_time >= _SAMPLING_INTERVAL and not tracks.predicted.all()
        if self._has_images and (is_sample_due or any(timeline.frame_count == 1 for timeline in timelines)):
            self._last_sample_time = frame.time
            if (image := frame.load_image()) is not None:
                self._update_thumbnails(result, image, timelines)
        return [self._timelines.pop(track_id) for track_id in result.ended_ids if track_id in self._timelines]

    def pop_remaining(self) -> list[TrackTimeline]:
        """Remove and return all timelines, by track id."""
        return [self._timelines.pop(track_id) for track_id in sorted(self._timelines)]

    def _update_thumbnails(self, result: FrameResult, image: np.ndarray, timelines: list[TrackTimeline]) -> None:
        """Retain the best thumbnail of each track in each of `THUMBNAIL_SLOT_COUNT` time slots."""
        frame = result.frame
        slot_seconds = max(self._expected_duration, frame.time, 1) / THUMBNAIL_SLOT_COUNT
        qualities = compute_thumbnail_qualities(result.tracks, image)
        for timeline, box, quality in zip(timelines, result.tracks.boxes, qualities, strict=True):
            thumbnails = timeline.thumbnails
            is_slot_filled = bool(thumbnails) and thumbnails[-1].time // slot_seconds == frame.time // slot_seconds
            is_improvement = not is_slot_filled or quality > _MIN_QUALITY_RATIO * thumbnails[-1].quality
            if is_improvement and (jpeg := encode_thumbnail(image, box)):
                if is_slot_filled:
                    thumbnails.pop()
                thumbnails.append(Thumbnail(frame.number, frame.time, float(quality), jpeg))
                if len(thumbnails) > 2 * THUMBNAIL_SLOT_COUNT:
                    timeline.prune_thumbnails(slot_seconds)
