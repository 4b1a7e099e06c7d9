"""Range and overlap queries on boxes, by sorting along x instead of testing all pairs."""

import numpy as np

from ..core.boxes import compute_intersection, compute_iou
from ..core.errors import InputError

MAX_CANDIDATE_PAIRS = 40_000_000
MAX_OVERLAPPING_PAIRS = 500_000  # Per frame. About 1,000 boxes at one position reach it.
_COUNT_BLOCK_SIZE = 128  # Boxes whose overlaps are counted in one step.


def find_in_ranges(values: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices (i, j) of all pairs with `lows[i] <= values[j] < highs[i]`, by ascending i.

    Raises:
        InputError: There are more than `MAX_CANDIDATE_PAIRS` such pairs.
    """
    order = values.argsort(kind="stable")
    sorted_values = values[order]
    stops = sorted_values.searchsorted(highs)
    counts = stops - sorted_values.searchsorted(lows)
    cumulative_counts = counts.cumsum()
    pair_count = int(cumulative_counts[-1]) if len(cumulative_counts) else 0
    if pair_count > MAX_CANDIDATE_PAIRS:
        raise InputError(f"{pair_count} pairs of boxes lie close together; the limit is {MAX_CANDIDATE_PAIRS}")
    range_indices = np.arange(len(lows)).repeat(counts)
    return range_indices, order[np.arange(pair_count) + (stops - cumulative_counts)[range_indices]]


def find_overlaps(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the two indices and the intersection area of each overlapping pair of (N, 4) `boxes`, in both orders."""
    left, top, right, bottom = boxes.T
    first, second = find_in_ranges(left, left, right)
    overlaps_vertically = (top[first] < bottom[second]) & (top[second] < bottom[first])
    selected = (overlaps_vertically & ((left[second] > left[first]) | (second > first))).nonzero()[0]
    first = first[selected]
    second = second[selected]
    areas = compute_intersection(boxes.take(first, 0), boxes.take(second, 0))
    return np.concatenate([first, second]), np.concatenate([second, first]), np.concatenate([areas, areas])


def find_group_overlaps(
    boxes: np.ndarray, groups: np.ndarray, other_boxes: np.ndarray, other_groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the overlapping pairs between two lists of boxes that are in the same group, such as a class or a frame.

    Args:
        boxes: (N, 4) boxes.
        groups: (N,) group of each of `boxes`.
        other_boxes: (M, 4) boxes.
        other_groups: (M,) group of each of `other_boxes`.

    Returns:
        For each pair: its index in `boxes`, its index in `other_boxes`, and its IoU.
    """
    all_boxes = np.vstack([boxes, other_boxes])
    _, group_indices = np.unique(np.r_[groups, other_groups], return_inverse=True)
    # Shifting each group by this stride along x keeps different groups from overlapping.
    stride = all_boxes.max(initial=0) - all_boxes.min(initial=0) + 1
    first, second, _ = find_overlaps(all_boxes + np.outer(group_indices, [stride, 0, stride, 0]))
    is_across_lists = (first < len(boxes)) & (second >= len(boxes))
    indices = first[is_across_lists]
    other_indices = second[is_across_lists] - len(boxes)
    return indices, other_indices, compute_iou(boxes[indices], other_boxes[other_indices])


def compute_nms_mask(boxes: np.ndarray, classes: np.ndarray, iou_threshold: float) -> np.ndarray:
    """Return an (N,) mask of the boxes that no earlier box of their class overlaps by more than `iou_threshold`.

    Args:
        boxes: (N, 4) boxes by descending score.
        classes: (N,) class ids.
        iou_threshold: The IoU above which the later box of a pair is suppressed.

    Raises:
        InputError: More than `MAX_OVERLAPPING_PAIRS` pairs of boxes overlap.
    """
    _check_overlap_count(boxes)
    left, top, right, bottom = boxes.T
    # A side of two boxes with an IoU above the threshold differs by less than this fraction of their size.
    max_relative_offset = 1 / iou_threshold - 1
    max_x_offsets = (right - left) * max_relative_offset
    max_y_offsets = (bottom - top) * max_relative_offset
    later, earlier = find_in_ranges(left, left - max_x_offsets, left + max_x_offsets)
    is_candidate = (earlier < later) & (np.abs(bottom[later] - bottom[earlier]) < max_y_offsets[later])
    mask = np.ones(len(boxes), bool)
    if is_candidate.any():
        later = later[is_candidate]
        earlier = earlier[is_candidate]
        is_same_class = classes[later] == classes[earlier]
        mask[later[is_same_class & (compute_iou(boxes[later], boxes[earlier]) > iou_threshold)]] = False
    return mask


def _check_overlap_count(boxes: np.ndarray) -> None:
    """Count overlaps block by block and stop at the limit, so that a rejected frame costs little time and memory."""
    if len(boxes) * (len(boxes) - 1) // 2 <= MAX_OVERLAPPING_PAIRS:
        return
    left, top, right, bottom = boxes[boxes[:, 0].argsort()].T.copy()
    overlap_count = 0
    for start in range(0, len(boxes), _COUNT_BLOCK_SIZE):
        block = np.s_[start : start + _COUNT_BLOCK_SIZE, None]
        others = np.s_[start : left.searchsorted(right[block].max())]
        is_overlapping = (left[others] < right[block]) & (top[others] < bottom[block]) & (top[block] < bottom[others])
        overlap_count += int(np.count_nonzero(np.triu(is_overlapping, 1)))
        if overlap_count > MAX_OVERLAPPING_PAIRS:
            raise InputError(
                f"more than {MAX_OVERLAPPING_PAIRS} pairs of boxes overlap in a frame of {len(boxes)} detections: "
                "apply non-maximum suppression first"
            )
