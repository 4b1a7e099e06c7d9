"""The interface of every detector, and the steps that they share: class selection, score threshold and NMS."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from ..core.classes import PERSON_CLASS_NAMES
from ..core.detections import Detections
from ..core.errors import InputError, format_suggestion

MIN_SCORE = 0.1  # Low-score boxes continue a track through an occlusion, so the tracker receives them.
NMS_IOU_THRESHOLD = 0.65
MAX_ASPECT_RATIO = 4  # A more elongated frame is scaled by its long side, which bounds the input area.

ClassSelection = Sequence[str | int] | None


class Detector:
    """A callable that returns the `Detections` of the selected classes in an (H, W, 3) BGR uint8 frame.

    Args:
        detect: Function from a frame to any value that `Detections.parse` accepts.
        names: Class name by class id. Empty if the classes are unnamed.
        classes: The classes to return; see `select_class_ids`.

    Attributes:
        names: Class name by class id.
    """

    def __init__(
        self, detect: Callable[[np.ndarray], Any], names: Mapping[int, str], classes: ClassSelection = None
    ) -> None:
        self.names = dict(names)
        self._detect = detect
        self._class_ids = select_class_ids(classes, names)

    def __call__(self, frame: np.ndarray) -> Detections:
        detections = Detections.parse(self._detect(frame))
        if self._class_ids is None:
            return detections
        return detections[np.isin(detections.classes, self._class_ids)]


def select_class_ids(classes: ClassSelection, class_names: Mapping[int, str]) -> list[int] | None:
    """Return the ids of the selected classes, or None if every class is selected.

    Args:
        classes: Class names, class ids or `all`. None selects the person classes, or every class if the detector has
            unnamed classes or a single class.
        class_names: The detector's class name by class id.

    Raises:
        InputError: A class is unknown, or `classes` is None and none of several named classes is a person.
    """
    if not classes:
        person_ids = [class_id for class_id, name in class_names.items() if name.casefold() in PERSON_CLASS_NAMES]
        if not person_ids and len(class_names) > 1:
            suggestion = format_suggestion("", class_names.values())
            raise InputError(f"this detector has no person class; with --classes, {suggestion}")
        return person_ids or None
    if isinstance(classes, str):
        classes = [classes]
    if "all" in classes:
        return None
    ids_by_name = {name.casefold(): class_id for class_id, name in class_names.items()}
    class_ids = []
    for entry in classes:
        name = str(entry).strip().casefold()
        if name in ids_by_name:
            class_ids.append(ids_by_name[name])
        elif name.isdecimal() and (not class_names or int(name) in class_names):
            class_ids.append(int(name))
        else:
            suggestion = format_suggestion(name, ids_by_name) if class_names else "these classes have only numeric ids"
            raise InputError(f"no class {name!r}: {suggestion}")
    return class_ids


def apply_nms(rows: np.ndarray, iou_threshold: float = NMS_IOU_THRESHOLD) -> np.ndarray:
    """Drop the rows that score below `MIN_SCORE`, then apply non-maximum suppression within each class.

    Args:
        rows: (N, 6) x1, y1, x2, y2, score and class id.
        iou_threshold: The IoU above which the lower-scoring of two boxes is suppressed.

    Returns:
        (M, 6) remaining rows, by descending score.
    """
    rows = rows[rows[:, 4] >= MIN_SCORE]
    boxes_xywh = np.hstack([rows[:, :2], rows[:, 2:4] - rows[:, :2]])
    class_ids = rows[:, 5].astype(int)
    indices = cv2.dnn.NMSBoxesBatched(boxes_xywh.tolist(), rows[:, 4].tolist(), class_ids.tolist(), 0, iou_threshold)
    return rows[np.asarray(indices, int)]
