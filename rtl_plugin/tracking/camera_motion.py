"""Camera motion and scene cuts, from sparse optical flow on a downscaled grayscale frame."""

import statistics
from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import numpy as np

from ..core.boxes import cxcywh_to_xyxy, xyxy_to_cxcywh
from .tracker_config import CameraConfig

IDENTITY_WARP = np.eye(2, 3)
_THUMBNAIL_PIXEL_COUNT = 320 * 180
_GRID_COLUMNS = 10  # Optical flow tracks one keypoint in each grid cell.
_GRID_ROWS = 6
_MIN_KEYPOINT_COUNT = 6
_MAX_CORRUPT_FRAMES = 3  # A decoder fills lost data with one color. This many such frames in a row are not a cut.
_OPTICAL_FLOW_OPTIONS: dict[str, Any] = {
    "winSize": (9, 9),
    "maxLevel": 4,
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03),
    "flags": cv2.OPTFLOW_USE_INITIAL_FLOW,
}


@dataclass(frozen=True)
class CameraMotion:
    """The change of view from the previous frame to the current one.

    Attributes:
        frame_size: The current frame's width and height in pixels, or None without a frame.
        warp: The (2, 3) affine transform from the previous frame to the current one.
        is_known: Whether `warp` was measured. Otherwise it is the identity.
        is_scene_cut: Whether the current frame shows another scene.
        is_blank: Whether the current frame is uniform or corrupt, so that its crops must not be embedded.
    """

    frame_size: tuple[int, int] | None = None
    warp: np.ndarray = field(default_factory=lambda: IDENTITY_WARP)
    is_known: bool = False
    is_scene_cut: bool = False
    is_blank: bool = False

    @property
    def has_moved(self) -> bool:
        return self.warp.tobytes() != IDENTITY_WARP.tobytes()

    def suppress_unreliable_cut(self, time_step: float, config: CameraConfig) -> CameraMotion:
        """Clear `is_scene_cut` after a long `time_step`, over which a turn or a passing object looks like a cut."""
        if self.is_scene_cut and time_step > config.max_continuous_interval:
            return replace(self, is_scene_cut=False)
        return self


@dataclass(frozen=True)
class ReferenceFrame:
    """The last frame in which the camera moved. Unlike the previous frame, it also reveals slow drift.

    Attributes:
        frame_size: (2,) width and height of the full frame.
        color_thumbnail: The downscaled BGR frame.
        gray_thumbnail: Its grayscale version.
        keypoints: (N, 2) background points in the thumbnail.
        edge_indices: (4 N,) flat indices of the pixels next to the keypoints.
        corrupt_frame_count: The number of consecutive corrupt frames up to the current one.
    """

    frame_size: np.ndarray
    color_thumbnail: np.ndarray
    gray_thumbnail: np.ndarray
    keypoints: np.ndarray
    edge_indices: np.ndarray
    corrupt_frame_count: int = 0


def warp_velocities(velocities: np.ndarray, warp: np.ndarray) -> np.ndarray:
    """Apply the linear part of `warp`, (2, 3) or (N, 2, 3), to (N, 4) changes of center and size."""
    (xx, xy, _), (yx, yy, _) = np.moveaxis(warp, 0, -1) if warp.ndim == 3 else warp.tolist()
    x, y, width, height = velocities.T
    return np.array([xx * x + xy * y, yx * x + yy * y, xx * width, yy * height]).T


def warp_cxcywh(cxcywh: np.ndarray, warp: np.ndarray) -> np.ndarray:
    """Apply `warp`, (2, 3) or (N, 2, 3), to (N, 4) centers and sizes."""
    warped = warp_velocities(cxcywh, warp)
    warped[:, :2] += warp[..., 2]
    return warped


def warp_boxes(boxes: np.ndarray, warp: np.ndarray) -> np.ndarray:
    """Apply `warp`, (2, 3) or (N, 2, 3), to (N, 4) boxes. They stay axis-aligned."""
    return cxcywh_to_xyxy(warp_cxcywh(xyxy_to_cxcywh(boxes), warp))


def invert_warp(warp: np.ndarray) -> np.ndarray:
    """Return the inverse of a (2, 3) affine transform."""
    return warp if warp is IDENTITY_WARP else cv2.invertAffineTransform(warp)


def estimate_camera_motion(
    reference: ReferenceFrame | None, frame: np.ndarray, foreground_boxes: np.ndarray
) -> tuple[CameraMotion, ReferenceFrame | None]:
    """Estimate the camera motion from `reference` to `frame`.

    Args:
        reference: The reference that the previous call returned, or None for the first frame.
        frame: An (H, W, 3) BGR image.
        foreground_boxes: (N, 4) boxes of independently moving objects, in which no keypoint is selected.

    Returns:
        The camera motion, and the reference for the next call.
    """
    height, width = frame.shape[:2]
    frame_size = (width, height)
    scale = min(1.0, (_THUMBNAIL_PIXEL_COUNT / (width * height)) ** 0.5)
    thumbnail_size = (max(round(width * scale), 4 * _GRID_COLUMNS), max(round(height * scale), 4 * _GRID_ROWS))
    color = cv2.resize(frame, thumbnail_size, interpolation=cv2.INTER_LINEAR)
    gray = cv2.cvtColor(color, cv2.COLOR_BGR2GRAY)
    min_value, max_value = cv2.minMaxLoc(gray)[:2]
    if max_value - min_value < 4:
        return CameraMotion(frame_size, is_blank=True), reference
    if reference is None:
        motion = CameraMotion(frame_size)
    elif frame_size == tuple(reference.frame_size) and _is_static(reference, gray):
        if reference.corrupt_frame_count:
            reference = replace(reference, corrupt_frame_count=0)
        return CameraMotion(frame_size, is_known=True), reference
    elif (warp := _estimate_warp(reference, gray, frame_size)) is not None:
        motion = CameraMotion(frame_size, warp, is_known=True)
    elif not _is_different_scene(color, reference.color_thumbnail):
        motion = CameraMotion(frame_size)
    elif reference.corrupt_frame_count < _MAX_CORRUPT_FRAMES and _is_corrupt(reference, gray):
        reference = replace(reference, corrupt_frame_count=reference.corrupt_frame_count + 1)
        return CameraMotion(frame_size, is_blank=True), reference
    else:
        motion = CameraMotion(frame_size, is_scene_cut=True)
    return motion, ReferenceFrame(np.array(frame_size), color, gray, *_select_keypoints(gray, foreground_boxes * scale))


def _is_static(reference: ReferenceFrame, gray: np.ndarray) -> bool:
    """Whether most edge pixels are unchanged. Any shift of the camera changes them."""
    indices = reference.edge_indices
    if len(indices) < _MIN_KEYPOINT_COUNT:
        return False
    differences = cv2.absdiff(gray.take(indices), reference.gray_thumbnail.take(indices))
    return bool(np.count_nonzero(differences <= 4) > 0.7 * len(indices))


def _is_corrupt(reference: ReferenceFrame, gray: np.ndarray) -> bool:
    """Whether the most frequent gray value covers over half a frame more than it does in the reference."""
    return _compute_mode_fraction(gray) > 0.5 + _compute_mode_fraction(reference.gray_thumbnail)


def _compute_mode_fraction(gray: np.ndarray) -> float:
    return float(np.bincount(gray.ravel()).max() / gray.size)


def _is_different_scene(first: np.ndarray, second: np.ndarray) -> bool:
    """Compare the coarse color layouts of two images. A fast pan or a change of lighting preserves much of it."""
    first_layout, second_layout = (
        cv2.resize(cv2.resize(image, (64, 36)), (16, 9), interpolation=cv2.INTER_AREA) for image in (first, second)
    )
    if cv2.absdiff(first_layout, second_layout).mean() < 12:
        return False
    padded_layout = cv2.copyMakeBorder(first_layout, 1, 1, 5, 5, cv2.BORDER_REPLICATE)
    return bool(cv2.matchTemplate(padded_layout, second_layout, cv2.TM_CCOEFF_NORMED).max() < 0.5)


def _select_keypoints(gray: np.ndarray, foreground_boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the strongest background corner of each grid cell, and the flat indices of its four neighbors."""
    corner_response = np.zeros_like(gray)  # The smaller of the horizontal and the vertical gradient.
    cv2.min(
        cv2.absdiff(gray[4:-4, 5:-3], gray[4:-4, 3:-5]),
        cv2.absdiff(gray[5:-3, 4:-4], gray[3:-5, 4:-4]),
        corner_response[4:-4, 4:-4],
    )
    for x1, y1, x2, y2 in np.maximum(foreground_boxes + np.array([-1, -1, 2, 2]), 0).astype(int).tolist():
        corner_response[y1:y2, x1:x2] = 0
    height, width = gray.shape
    cell_width = width // _GRID_COLUMNS
    cell_height = height // _GRID_ROWS
    cells = corner_response[: cell_height * _GRID_ROWS, : cell_width * _GRID_COLUMNS]
    cells = cells.reshape(_GRID_ROWS, cell_height, _GRID_COLUMNS, cell_width).swapaxes(1, 2)
    peak_indices = cells.reshape(_GRID_ROWS, _GRID_COLUMNS, -1).argmax(2)
    x = (np.arange(_GRID_COLUMNS) * cell_width + peak_indices % cell_width).ravel()
    y = (np.arange(_GRID_ROWS)[:, None] * cell_height + peak_indices // cell_width).ravel()
    is_corner = corner_response[y, x] >= 8
    edge_indices = (y * width + x)[is_corner, None] + [1, -1, width, -width]
    return np.column_stack([x, y])[is_corner].astype(np.float32), edge_indices.ravel()


def _estimate_warp(reference: ReferenceFrame, gray: np.ndarray, frame_size: tuple[int, int]) -> np.ndarray | None:
    """Return the warp from the reference to a frame of `frame_size` in full-frame pixels, or None on failure."""
    thumbnail_size = np.array(reference.gray_thumbnail.shape[::-1])
    if gray.shape != reference.gray_thumbnail.shape:
        gray = cv2.resize(gray, thumbnail_size.tolist())
    warp = _fit_warp_to_flow(reference, gray, reference.keypoints.copy())
    if warp is None:
        shift = _estimate_global_shift(reference.gray_thumbnail, gray)
        warp = _fit_warp_to_flow(reference, gray, reference.keypoints + shift)
    if warp is None:
        return None
    return np.diag(frame_size / thumbnail_size) @ warp @ np.diag([*thumbnail_size / reference.frame_size, 1])


def _fit_warp_to_flow(reference: ReferenceFrame, gray: np.ndarray, initial_points: np.ndarray) -> np.ndarray | None:
    """Track the keypoints from `initial_points`, and fit a similarity transform with RANSAC. None on failure."""
    keypoints = reference.keypoints
    if len(keypoints) < _MIN_KEYPOINT_COUNT:
        return None
    tracked_points, status, _ = cv2.calcOpticalFlowPyrLK(
        reference.gray_thumbnail, gray, keypoints, initial_points, **_OPTICAL_FLOW_OPTIONS
    )
    is_tracked = status.ravel() > 0
    if is_tracked.sum() < _MIN_KEYPOINT_COUNT:
        return None
    sources = keypoints[is_tracked] + 0.5
    targets = tracked_points[is_tracked] + 0.5
    # Parallax grows with the motion, so the tolerance does too.
    tolerance = min(0.7 + 0.2 * statistics.median(np.abs(targets - sources).sum(1).tolist()), 4.0)
    warp, inlier_mask = cv2.estimateAffinePartial2D(
        sources, targets, ransacReprojThreshold=tolerance, maxIters=200, refineIters=2
    )
    min_inlier_count = max(_MIN_KEYPOINT_COUNT, 0.25 * len(keypoints))
    if warp is None or inlier_mask.sum() < min_inlier_count or not 0.7 < warp[0, 0] < 1.4:
        return None
    return warp


def _estimate_global_shift(previous_gray: np.ndarray, gray: np.ndarray) -> np.ndarray:
    """Return the (2,) shift by phase correlation, for a pan that is beyond the range of optical flow."""
    size = (80, 48)
    previous, current = (
        cv2.resize(image, size, interpolation=cv2.INTER_AREA).astype(np.float32) for image in (previous_gray, gray)
    )
    window = cv2.createHanningWindow(size, cv2.CV_32F)
    shift = cv2.phaseCorrelate(previous - previous.mean(), current - current.mean(), window)[0]
    return (np.array(shift) * previous_gray.shape[::-1] / size).astype(np.float32)
