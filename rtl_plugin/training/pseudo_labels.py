"""Pseudo-labels for adaptation: unoccluded tracklets serve as identities, and concurrent ones as different people."""

from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from ..core.boxes import compute_areas, compute_heights, compute_intersection
from ..core.cropping import resize_person_image
from ..core.tracks import TrackTable
from ..embedders import Embedder
from ..evaluation.ranking import RankingScores, rank_matches
from ..io.frames import Source
from ..io.mot import find_frame_rows
from .crop_set_writer import extract_crop_with_margin

CROP_MARGIN = 0.15  # Box sizes of context on each side.
MAX_OVERLAP = 0.3  # The fraction of a box that another box may cover.
MIN_BOX_HEIGHT = 32  # Pixels.
MAX_GAP_SECONDS = 1.5  # A track is split at a longer gap, because its id may have switched there.
MIN_DURATION_SECONDS = 1.0
CROPS_PER_SECOND = 5
MIN_CROP_COUNT = 3  # Of one tracklet.
MAX_CROP_COUNT = 60


@dataclass
class PseudoIdentity:
    """N sampled boxes of a tracklet that is assumed to show one person.

    Attributes:
        video_index: The index of its source.
        frames: (N,) frame numbers, from 1.
        times: (N,) timestamps in seconds.
        boxes: (N, 4) xyxy boxes in pixels.
        images: N BGR images with `CROP_MARGIN`. Empty until `load_tracklet_images` is called.
    """

    video_index: int
    frames: np.ndarray
    times: np.ndarray
    boxes: np.ndarray
    images: list[np.ndarray] = field(default_factory=list)

    def resize_images(self, size: tuple[int, int]) -> np.ndarray:
        """Return the (N, height, width, 3) crops without margins. `size` is (height, width)."""
        return np.stack([resize_person_image(image, size, CROP_MARGIN) for image in self.images])

    def remove_frame(self, frame_number: int) -> None:
        """Remove the box of a frame that has no image."""
        is_retained = self.frames != frame_number
        self.frames = self.frames[is_retained]
        self.times = self.times[is_retained]
        self.boxes = self.boxes[is_retained]


def select_tracklets(tracks: TrackTable, frame_times: np.ndarray, video_index: int = 0) -> list[PseudoIdentity]:
    """Split each track's unoccluded boxes at gaps, and subsample each segment.

    Args:
        tracks: The tracks of one video, sorted by frame.
        frame_times: The timestamp of each frame in seconds. Index 0 is frame 1.
        video_index: Stored in the result.

    Returns:
        The tracklets in order of their start time, without images.
    """
    tracks = tracks[_is_unoccluded(tracks) & (compute_heights(tracks.boxes) >= MIN_BOX_HEIGHT)]
    tracklets = []
    for track_id in np.unique(tracks.ids):
        track = tracks[tracks.ids == track_id]
        times = frame_times[track.frames - 1]
        for segment in np.split(np.arange(len(track)), np.flatnonzero(np.diff(times) > MAX_GAP_SECONDS) + 1):
            duration = times[segment[-1]] - times[segment[0]]
            crop_count = min(len(segment), int(duration * CROPS_PER_SECOND), MAX_CROP_COUNT)
            if duration >= MIN_DURATION_SECONDS and crop_count >= MIN_CROP_COUNT:
                indices = segment[np.linspace(0, len(segment) - 1, crop_count).round().astype(int)]
                tracklets.append(
                    PseudoIdentity(video_index, track.frames[indices], times[indices], track.boxes[indices])
                )
    return sorted(tracklets, key=lambda tracklet: tracklet.times[0])


def load_tracklet_images(source: Source, tracklets: list[PseudoIdentity]) -> None:
    """Fill the `images` of `tracklets` in one pass over `source`, which stops at the last frame that they need."""
    requests_by_frame = defaultdict(list)
    for tracklet in tracklets:
        for frame_number, box in zip(tracklet.frames.tolist(), tracklet.boxes, strict=True):
            requests_by_frame[frame_number].append((tracklet, box))
    with closing(source.read_frames()) as frames:
        while requests_by_frame and (frame := next(frames, None)):
            for tracklet, box in requests_by_frame.pop(frame.number, []):
                if (image := frame.load_image()) is None:
                    tracklet.remove_frame(frame.number)
                else:
                    tracklet.images.append(extract_crop_with_margin(image, box, CROP_MARGIN))


def compute_concurrency_mask(tracklets: list[PseudoIdentity]) -> np.ndarray:
    """Return the (T, T) mask of distinct tracklets that overlap in time in one video, and so are different people."""
    video_indices = np.array([tracklet.video_index for tracklet in tracklets])
    start_times = np.array([tracklet.times[0] for tracklet in tracklets])
    end_times = np.array([tracklet.times[-1] for tracklet in tracklets])
    is_overlapping = (start_times[:, None] <= end_times) & (start_times <= end_times[:, None])
    return is_overlapping & (video_indices[:, None] == video_indices) & ~np.eye(len(tracklets), dtype=bool)


def measure_tracklet_map(embedder: Embedder, tracklets: list[PseudoIdentity], query_indices: np.ndarray) -> float:
    """Return the label-free mAP in percent, with each crop of the tracklets at `query_indices` as a query.

    Its matches are the crops of its tracklet that are at least a third of the tracklet's duration away. Its negatives
    are the crops of concurrent tracklets.
    """
    is_concurrent = compute_concurrency_mask(tracklets)
    required_indices = np.union1d(query_indices, np.flatnonzero(is_concurrent[query_indices].any(0)))
    features = {
        index: embedder.embed_crops(tracklets[index].resize_images(embedder.info.size)) for index in required_indices
    }
    rankings = []
    for index in query_indices:
        queries = features[index]
        gallery = np.concatenate([queries, *(features[other] for other in np.flatnonzero(is_concurrent[index]))])
        is_match = np.broadcast_to(np.arange(len(gallery)) < len(queries), (len(queries), len(gallery)))
        times = tracklets[index].times
        is_valid = ~is_match
        is_valid[:, : len(queries)] = abs(times[:, None] - times) >= (times[-1] - times[0]) / 3
        rankings.append(rank_matches(-queries @ gallery.T, is_match, is_valid))
    return 100 * RankingScores.concatenate(rankings).mean_average_precision


def _is_unoccluded(tracks: TrackTable) -> np.ndarray:
    """Return the mask of the rows whose box no other box covers by more than `MAX_OVERLAP`."""
    is_unoccluded = np.ones(len(tracks), bool)
    for frame_number in np.unique(tracks.frames):
        rows = find_frame_rows(tracks.frames, frame_number)
        boxes = tracks.boxes[rows]
        intersections = compute_intersection(boxes[:, None], boxes) * ~np.eye(len(boxes), dtype=bool)
        is_unoccluded[rows] = intersections.max(1) <= MAX_OVERLAP * compute_areas(boxes)
    return is_unoccluded
