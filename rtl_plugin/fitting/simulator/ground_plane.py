"""A pinhole camera above a ground plane, which turns positions in meters into boxes in pixels."""

from dataclasses import dataclass

import numpy as np

from .random_process import RandomProcess

FRAME_WIDTH = 1920
FRAME_HEIGHT = 1080
PERSON_HEIGHT_METERS = 1.7


@dataclass(frozen=True)
class GroundPlaneCamera:
    """A camera with a horizontal optical axis. A position is (x, depth): meters to the right of it and ahead of it.

    Attributes:
        focal_length: In pixels.
        elevation: Height above the ground in meters.
        horizon_row: The image row of the horizon.
        min_depth: The near end of the scene in meters.
        max_depth: The far end of the scene in meters.
    """

    focal_length: float
    elevation: float
    horizon_row: float
    min_depth: float
    max_depth: float

    @classmethod
    def draw_camera(
        cls, random: RandomProcess, is_elevated: bool, max_person_height: float, depth_ratio: float
    ) -> GroundPlaneCamera:
        """Draw a camera whose nearest person is `max_person_height` pixels tall, with `depth_ratio` = far / near."""
        focal_length = random.draw_log_uniform(800, 2200)
        min_depth = focal_length * PERSON_HEIGHT_METERS / max_person_height
        elevation = min_depth * random.draw_log_uniform(0.2, 1.2) if is_elevated else random.draw_log_uniform(1, 2.2)
        horizon_row = min(
            FRAME_HEIGHT - focal_length * elevation / min_depth, FRAME_HEIGHT * random.draw_log_uniform(0.35, 0.55)
        )
        max_depth = min(min_depth * depth_ratio, focal_length * elevation / max(100 - horizon_row, 1))
        return cls(focal_length, elevation, horizon_row, min_depth, max_depth)

    def draw_positions(self, random: RandomProcess, count: int, width_fraction: float = 1.0) -> np.ndarray:
        """Draw (count, 2) positions in the central `width_fraction` of the field of view."""
        depths = random.rng.uniform(self.min_depth, self.max_depth, count)
        offsets = random.rng.uniform(-width_fraction, width_fraction, count)
        return np.column_stack([offsets * depths * FRAME_WIDTH / 2 / self.focal_length, depths])

    def project_boxes(self, positions: np.ndarray, sizes: np.ndarray, altitude: np.ndarray | float = 0.0) -> np.ndarray:
        """Return (..., 4) centers and sizes in pixels, NaN outside the depth range.

        Args:
            positions: (..., 2) ground positions.
            sizes: (..., 2) widths and heights in meters.
            altitude: Height of each object's bottom edge above the ground in meters.
        """
        x, depth = np.moveaxis(positions, -1, 0)
        is_in_range = (depth > 0.5 * self.min_depth) & (depth < 1.6 * self.max_depth)
        pixels_per_meter = self.focal_length / np.where(is_in_range, depth, np.nan)
        width, height = np.moveaxis(sizes, -1, 0) * pixels_per_meter
        bottom = self.horizon_row + (self.elevation - altitude) * pixels_per_meter
        return np.stack([FRAME_WIDTH / 2 + x * pixels_per_meter, bottom - height / 2, width, height], -1)
