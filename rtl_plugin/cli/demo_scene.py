"""A generated MOT sequence of drawn pedestrians who cross each other and pass behind pillars."""

import colorsys
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ..core.boxes import compute_areas, compute_intersection
from ..core.tracks import TrackTable
from ..io.mot import PEDESTRIAN, Labels, write_labels, write_results

WIDTH = 960
HEIGHT = 540
FPS = 25
_HORIZON_Y = 270
_PILLAR_BOXES = np.array([[290, 0, 345, 505], [625, 0, 690, 505]], float)
_SKIN_COLORS = [(150, 180, 230), (105, 140, 190), (60, 85, 125)]
_HAIR_COLOR = (35, 35, 45)

Color = tuple[int, ...]


@dataclass(frozen=True)
class _Pedestrian:
    id: int
    start_x: float  # Horizontal center at time 0, in pixels.
    velocity_x: float  # Pixels per second.
    ground_y: float  # Mean y of the feet, in pixels.
    phase: float  # Offset of the gait and the sway, in radians.
    shirt_color: Color
    trouser_color: Color

    def compute_box(self, time: float) -> np.ndarray:
        """Return x1, y1, x2, y2 at `time` seconds."""
        center_x = self.start_x + self.velocity_x * time + 12 * np.sin(0.9 * time + self.phase)
        bottom = self.ground_y + 10 * np.sin(0.5 * time + self.phase)
        height = 0.45 * bottom - 35  # Perspective: a nearer pedestrian is lower and taller.
        return np.array([center_x - 0.19 * height, bottom - height, center_x + 0.19 * height, bottom])

    def draw_body(self, image: np.ndarray, time: float) -> None:
        """Draw legs, arms, torso, hair and face on `image`."""
        left, top, right, bottom = self.compute_box(time)
        center_x = (left + right) / 2
        height = bottom - top
        swing = 0.13 * np.sin(time * abs(self.velocity_x) / 14 + self.phase)

        def draw_segment(start: tuple[float, float], end: tuple[float, float], thickness: float, color: Color) -> None:
            """Coordinates are fractions of the height, from the top center of the box."""
            points = [(round(center_x + x * height), round(top + y * height)) for x, y in (start, end)]
            cv2.line(image, points[0], points[1], color, round(thickness * height), cv2.LINE_AA)

        for side in (-1, 1):
            draw_segment((0.03 * side, 0.52), (swing * side, 0.95), 0.1, self.trouser_color)
            draw_segment((0.09 * side, 0.22), ((0.12 + 0.3 * swing) * side, 0.5), 0.06, self.shirt_color)
        draw_segment((0, 0.27), (0, 0.45), 0.22, self.shirt_color)
        draw_segment((0, 0.06), (0, 0.07), 0.125, _HAIR_COLOR)
        skin_color = _SKIN_COLORS[self.id % len(_SKIN_COLORS)]
        draw_segment((0.012 * np.sign(self.velocity_x), 0.085), (0, 0.11), 0.1, skin_color)


def write_scene(directory: Path, seconds: float = 12, person_count: int = 12, seed: int = 0) -> None:
    """Write a MOT sequence: 960x540 frames at 25 fps, labels, and simulated detections that miss occluded people.

    Args:
        directory: The sequence directory. It is created, and files of the same names in it are replaced.
        seconds: Duration of the sequence.
        person_count: Number of pedestrians.
        seed: Seed of the random generator.
    """
    generator = np.random.default_rng(seed)
    pedestrians = [_create_pedestrian(index, person_count, generator) for index in range(person_count)]
    pedestrians.sort(key=lambda pedestrian: pedestrian.ground_y)  # Farthest first.
    background = _draw_background(generator)
    frame_count = round(seconds * FPS)
    (directory / "img1").mkdir(parents=True, exist_ok=True)
    label_rows = []
    for frame_number in range(1, frame_count + 1):
        time = (frame_number - 1) / FPS
        image = background.copy()
        boxes = np.array([pedestrian.compute_box(time) for pedestrian in pedestrians])
        for index, (pedestrian, box) in enumerate(zip(pedestrians, boxes, strict=True)):
            pedestrian.draw_body(image, time)
            if 0 < box[[0, 2]].mean() < WIDTH:
                occluder_boxes = np.vstack([boxes[index + 1 :], _PILLAR_BOXES])
                occluded_share = compute_intersection(box, occluder_boxes).sum() / compute_areas(box)
                label_rows.append([frame_number, pedestrian.id, *box, max(1 - occluded_share, 0)])
        _draw_foreground(image)
        (directory / "img1" / f"{frame_number:06d}.jpg").write_bytes(cv2.imencode(".jpg", image)[1].tobytes())

    table = np.array(sorted(label_rows))
    frames, ids = table[:, :2].astype(int).T
    labels = Labels(frames, ids, table[:, 2:6], np.ones(len(ids), bool), np.full(len(ids), PEDESTRIAN), table[:, 6])
    write_labels(directory / "gt" / "gt.txt", labels)
    write_results(directory / "det" / "det.txt", _simulate_detections(labels, generator))
    sequence_info = f"[Sequence]\nframeRate={FPS}\nseqLength={frame_count}\nimWidth={WIDTH}\nimHeight={HEIGHT}\n"
    (directory / "seqinfo.ini").write_text(sequence_info)


def _create_pedestrian(index: int, person_count: int, generator: np.random.Generator) -> _Pedestrian:
    """Even indices walk right and odd ones left, from start positions that spread their crossings over the frame."""
    direction = (-1) ** index
    distance_outside = 1.2 * WIDTH * (index / person_count - 0.45)
    shirt_color = _convert_hsv(index / person_count, generator.uniform(0.5, 0.9), generator.uniform(0.6, 0.95))
    trouser_color = _convert_hsv(generator.random(), 0.4, generator.uniform(0.15, 0.6))
    return _Pedestrian(
        id=index + 1,
        start_x=-distance_outside if direction > 0 else WIDTH + distance_outside,
        velocity_x=direction * generator.uniform(60, 105),
        ground_y=generator.uniform(330, 480),
        phase=generator.uniform(0, 6),
        shirt_color=shirt_color,
        trouser_color=trouser_color,
    )


def _convert_hsv(hue: float, saturation: float, value: float) -> Color:
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(hue, saturation, value))


def _draw_background(generator: np.random.Generator) -> np.ndarray:
    """Return a wall with windows above a tiled floor, with noise."""
    image = np.full((HEIGHT, WIDTH, 3), (150, 155, 158), np.uint8)
    image[:_HORIZON_Y] = 175, 195, 210
    for x in range(30, WIDTH, 120):
        cv2.rectangle(image, (x, 60), (x + 60, 170), (125, 105, 85), cv2.FILLED)
    for x in range(-WIDTH, 2 * WIDTH, 120):
        cv2.line(image, ((x + WIDTH // 2) // 2, _HORIZON_Y), (x, HEIGHT), (130, 134, 138), 1, cv2.LINE_AA)
    return (image + generator.normal(0, 3, (HEIGHT, WIDTH, 1))).clip(0, 255).astype(np.uint8)


def _draw_foreground(image: np.ndarray) -> None:
    for left, top, right, bottom in _PILLAR_BOXES.astype(int).tolist():
        image[top:bottom, left:right] = np.linspace(125, 85, right - left)[:, None]
    cv2.putText(image, "Generated scene", (12, 28), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (40, 40, 40), 2, cv2.LINE_AA)


def _simulate_detections(labels: Labels, generator: np.random.Generator) -> TrackTable:
    """Drop occluded labels and 3% of the others, add noise to the boxes, and score them by visibility."""
    is_visible = labels.visibility > generator.uniform(0.2, 0.45, len(labels))
    detected = labels[is_visible & (generator.random(len(labels)) > 0.03)]
    heights = detected.boxes[:, 3:] - detected.boxes[:, 1:2]
    boxes = detected.boxes + generator.normal(0, 0.012, detected.boxes.shape) * heights
    scores = (0.3 + 0.65 * detected.visibility + generator.normal(0, 0.03, len(detected))).clip(0.1, 1)
    return TrackTable(detected.frames, np.full(len(detected), -1), boxes, scores, np.zeros(len(detected), int))
