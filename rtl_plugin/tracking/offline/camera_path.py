"""Camera motion between any two frames of a video."""

import numpy as np

from ..camera_motion import warp_boxes


class CameraPath:
    """Warps boxes from one frame to a later one.

    Warps are composed over spans of 1, 2, 4, ... frames. A single running product from the first frame would lose
    precision when the camera moves forward continuously.

    Args:
        warps: (frames, 2, 3) affine warps, where `warps[i]` maps frame i - 1 to frame i.
    """

    def __init__(self, warps: np.ndarray) -> None:
        self._warps_by_level = [warps[1:]]  # Element [level][i] maps frame i to frame i + 2**level.

    def warp_forward(self, boxes: np.ndarray, source_frames: np.ndarray, target_frames: np.ndarray) -> np.ndarray:
        """Map (N, 4) `boxes` from the (N,) frame indices `source_frames` to the later `target_frames`."""
        boxes = boxes.copy()
        current_frames = source_frames.copy()
        frame_counts = target_frames - source_frames
        for level in range(int(frame_counts.max(initial=0)).bit_length()):
            indices = ((frame_counts >> level) & 1).nonzero()[0]
            boxes[indices] = warp_boxes(boxes[indices], self._get_warps(level)[current_frames[indices]])
            current_frames[indices] += 1 << level
        return boxes

    def accumulate_offsets(self, boxes: np.ndarray, frames: np.ndarray, has_predecessor: np.ndarray) -> np.ndarray:
        """Return the (N, 4) cumulative displacement that camera motion causes along sequences of boxes.

        Args:
            boxes: (N, 4) boxes, sorted by sequence and then by frame.
            frames: (N,) frame indices.
            has_predecessor: (N,) mask that is false for the first box of each sequence.
        """
        offsets = np.zeros_like(boxes)
        indices = has_predecessor.nonzero()[0]
        previous_boxes = boxes[indices - 1]
        offsets[indices] = self.warp_forward(previous_boxes, frames[indices - 1], frames[indices]) - previous_boxes
        return offsets.cumsum(0)

    def _get_warps(self, level: int) -> np.ndarray:
        while len(self._warps_by_level) <= level:
            span = 1 << (len(self._warps_by_level) - 1)
            warps = self._warps_by_level[-1]
            composed_warps = warps[span:, :, :2] @ warps[:-span]
            composed_warps[:, :, 2] += warps[span:, :, 2]
            self._warps_by_level.append(composed_warps)
        return self._warps_by_level[level]
