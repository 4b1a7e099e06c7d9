"""How each box overlaps the other boxes of its frame, and the frame's edges."""

from dataclasses import dataclass

import numpy as np

from ..core.boxes import compute_areas, compute_heights, compute_intersection, compute_widths, get_bottoms
from ..core.columns import Columns
from .neighbors import find_overlaps


@dataclass
class OcclusionStats(Columns):
    """Overlaps of N boxes with other boxes of their class, each weighted by the other box's calibrated score.

    Of two boxes, the one whose bottom is lower in the frame counts as nearer to the camera.

    Attributes:
        occlusion: (N,) largest fraction of the box that a nearer box covers.
        max_iou: (N,) largest IoU with another box.
        duplicate_iou: (N,) largest IoU with a box of higher priority.
        depth_order: (N,) from -1 to 1, positive if the box is nearer than those that it overlaps.
        inside_fraction: (N,) fraction of the box's area that is inside the frame.
        edge_distance: (N,) tanh of the distance to the frame's left or right edge, in box widths.
    """

    occlusion: np.ndarray
    max_iou: np.ndarray
    duplicate_iou: np.ndarray
    depth_order: np.ndarray
    inside_fraction: np.ndarray
    edge_distance: np.ndarray

    @classmethod
    def from_boxes(
        cls,
        boxes: np.ndarray,
        classes: np.ndarray,
        calibrated_scores: np.ndarray,
        priorities: np.ndarray,
        frame_bounds: np.ndarray,
    ) -> OcclusionStats:
        """Measure the boxes of one frame.

        Args:
            boxes: (N, 4) boxes.
            classes: (N,) class ids.
            calibrated_scores: (N,) scores, with 0 for a box that is not detected in this frame.
            priorities: (N,) values that decide which of two boxes is the duplicate. The earlier box wins a tie.
            frame_bounds: (4,) box of the frame.
        """
        own, other, intersections = find_overlaps(boxes)
        areas = compute_areas(boxes)
        bottoms = get_bottoms(boxes)
        weights = calibrated_scores[other] * (classes[own] == classes[other])
        weighted_iou = intersections / (areas[own] + areas[other] - intersections) * weights
        bottom_offsets = (bottoms[own] - bottoms[other]) / compute_heights(boxes)[own]
        own_priorities = priorities[own]
        other_priorities = priorities[other]
        is_duplicate = (other_priorities > own_priorities) | ((other_priorities == own_priorities) & (other < own))

        def compute_max_per_box(pair_values: np.ndarray) -> np.ndarray:
            maxima = np.zeros(len(boxes))
            np.maximum.at(maxima, own, pair_values)
            return maxima

        left, _, right, _ = boxes.T
        frame_left, _, frame_right, _ = frame_bounds
        return cls(
            occlusion=compute_max_per_box(intersections / areas[own] * weights * (bottom_offsets < 0)),
            max_iou=compute_max_per_box(weighted_iou),
            duplicate_iou=compute_max_per_box(weighted_iou * is_duplicate),
            depth_order=np.tanh(3 * np.bincount(own, weighted_iou * np.tanh(bottom_offsets / 0.04), len(boxes))),
            inside_fraction=compute_intersection(boxes, frame_bounds) / areas,
            edge_distance=np.tanh(np.minimum(left - frame_left, frame_right - right) / compute_widths(boxes)),
        )
