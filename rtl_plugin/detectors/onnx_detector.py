"""Detectors in ONNX files: letterboxing, inference and decoding."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from ..core.errors import InputError
from ..core.files import compute_digest
from ..core.onnx_session import Session, open_session
from .detector import MAX_ASPECT_RATIO, MIN_SCORE, apply_nms
from .export_metadata import ExportMetadata, parse_nms_score_threshold
from .graph_inspection import find_nms_score_threshold, has_input_scaling, read_onnx_model
from .input_normalization import BGR_255, RGB_255, RGB_IMAGENET, RGB_UNIT, InputNormalization, NormalizationSelector
from .output_layout import BoxFormat, infer_output_layout

logger = logging.getLogger(__name__)

_COCO_LABELS = """person bicycle car motorcycle airplane bus train truck boat traffic_light fire_hydrant stop_sign
parking_meter bench bird cat dog horse sheep cow elephant bear zebra giraffe backpack umbrella handbag tie suitcase
frisbee skis snowboard sports_ball kite baseball_bat baseball_glove skateboard surfboard tennis_racket bottle
wine_glass cup fork knife spoon bowl banana apple sandwich orange broccoli carrot hot_dog pizza donut cake chair couch
potted_plant bed dining_table toilet tv laptop mouse remote keyboard cell_phone microwave oven toaster sink
refrigerator book clock vase scissors teddy_bear hair_drier toothbrush"""
COCO_CLASS_NAMES = dict(enumerate(label.replace("_", " ") for label in _COCO_LABELS.split()))
DEFAULT_SHORT_SIDE = 640  # For a model with a dynamic input size and no `imgsz` metadata.
_PADDING_VALUE = 114  # The gray level that YOLO models are trained with.
_DTYPES_BY_INPUT_TYPE = {"tensor(float)": np.float32, "tensor(float16)": np.float16}

_checked_file_digests: set[str] = set()


class DetectorSession:
    """An ONNX Runtime session together with the input size and the output layout of its model.

    Args:
        name: Name for messages.
        session: Session of a model that takes one (1, 3, H, W) float image.
        probe_side: Side in pixels of the uniform image that reveals the output layout, if the input size is dynamic.

    Attributes:
        input_name: Name of the image input.
        fixed_size: Input height and width in pixels, or None if they are dynamic.
        metadata: The model's metadata.
        layout: The model's output layout.
        class_names: Class name by class id. A model with 80 unnamed classes gets COCO's names.
        probe_output: The 2-D output for the uniform image.

    Raises:
        InputError: The model's input or output is unsupported.
    """

    def __init__(self, name: str, session: Session, probe_side: int = DEFAULT_SHORT_SIDE) -> None:
        self._name = name
        self._session = session
        self.fixed_size = _get_fixed_input_size(name, session)
        self.input_name = session.get_inputs()[0].name
        self._input_dtype = _DTYPES_BY_INPUT_TYPE[session.get_inputs()[0].type]
        height, width = self.fixed_size or (probe_side, probe_side)
        probe_batch = self._run_model(np.full((1, 3, height, width), _PADDING_VALUE, np.float32))
        with self._report_unsupported_model():
            self.metadata = ExportMetadata.parse(session.get_modelmeta().custom_metadata_map)
            self.layout = infer_output_layout(self.metadata, probe_batch, height, width)
        self.probe_output = probe_batch[0]
        is_coco = self.layout.class_count == len(COCO_CLASS_NAMES)
        self.class_names = self.metadata.class_names or (COCO_CLASS_NAMES if is_coco else {})

    def check_size_option(self, size: int | None) -> None:
        """Raise `InputError` if `size` is set although the model has a fixed input size."""
        if size and self.fixed_size:
            height, width = self.fixed_size
            raise InputError(f"{self._name} has a fixed input of {width}x{height} pixels, so its size cannot be set")

    def compute_resized_shape(self, frame: np.ndarray, short_side: float) -> tuple[int, int]:
        """Return the height and width to which `frame` is resized. A fixed input size overrides `short_side`."""
        height, width = frame.shape[:2]
        if self.layout.box_format is BoxFormat.NORMALIZED_CXCYWH:  # RT-DETR is trained on stretched images.
            return self.fixed_size or (round(short_side), round(short_side))
        if self.fixed_size:
            scale = min(self.fixed_size[0] / height, self.fixed_size[1] / width)
        else:
            scale = short_side / max(min(height, width), max(height, width) / MAX_ASPECT_RATIO)
        return max(round(height * scale), 1), max(round(width * scale), 1)

    def predict_boxes(
        self, image: np.ndarray, frame_shape: tuple[int, ...], normalization: InputNormalization
    ) -> np.ndarray:
        """Pad `image` at its right and bottom to a valid input size, and run the model on it.

        Args:
            image: (h, w, 3) BGR uint8 resized frame.
            frame_shape: Shape of the frame before it was resized.
            normalization: The input normalization.

        Returns:
            (N, 6) x1, y1, x2, y2 in frame pixels, score and class id, before NMS.

        Raises:
            InputError: The model fails, or its output contradicts its layout.
        """
        height, width = image.shape[:2]
        stride = self.layout.strides[-1]
        input_height, input_width = self.fixed_size or (height + -height % stride, width + -width % stride)
        padded_image = cv2.copyMakeBorder(
            image, 0, input_height - height, 0, input_width - width, cv2.BORDER_CONSTANT, value=(_PADDING_VALUE,) * 3
        )
        output = self._run_model(normalization.create_batch(padded_image))
        with self._report_unsupported_model():
            rows = self.layout.decode_output(output[0], input_height, input_width)
        is_in_padding = (rows[:, 0] >= width) | (rows[:, 1] >= height)
        rows = rows[~is_in_padding & (rows[:, 4] >= MIN_SCORE)]
        rows[:, :4] /= np.tile([width / frame_shape[1], height / frame_shape[0]], 2)
        return rows

    def _run_model(self, batch: np.ndarray) -> np.ndarray:
        inputs: dict[str, np.ndarray] = {self.input_name: batch.astype(self._input_dtype, copy=False)}
        try:
            return np.asarray(self._session.run(None, inputs)[0], np.float32)
        except Exception as error:  # The exceptions of ONNX Runtime have no common base class.
            message = " ".join(str(error).split())
            raise InputError(f"{self._name} fails on an input of shape {batch.shape}: {message}") from error

    @contextmanager
    def _report_unsupported_model(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise InputError(
                f"cannot use {self._name} as a detector: {error}. For another architecture, write a function that "
                "runs the model, and pass --detector FILE.py:FUNCTION"
            ) from error


class OnnxDetector:
    """A user's ONNX export, as a callable from a BGR frame to (N, 6) rows of box, score and class id.

    Args:
        path: The ONNX file.
        size: Short side of the input in pixels. None uses the `imgsz` metadata, or else `DEFAULT_SHORT_SIDE`.
        device: `cpu`, `cuda` or `cuda:N`.
        threads: Maximum thread count. None allows every core.

    Attributes:
        names: Class name by class id.
        class_count: Number of class score columns; 0 for an end-to-end model.

    Raises:
        InputError: The file is not a supported detector, or `size` is set for a fixed input size.
    """

    def __init__(self, path: str, size: int | None, device: str, threads: int | None) -> None:
        session = open_session(path, device, threads)
        self._model = DetectorSession(path, session)
        self._model.check_size_option(size)
        self._short_side = size or self._model.metadata.short_side or DEFAULT_SHORT_SIDE
        self.names = self._model.class_names
        self.class_count = self._model.layout.class_count

        if has_input_scaling(read_onnx_model(Path(path)).graph, self._model.input_name):
            candidates = [RGB_255]
        else:
            candidates = self._list_normalizations(session.get_outputs()[0].name)
        self._normalization_selector = NormalizationSelector(path, self._detect_objects, candidates)

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        return self._normalization_selector.detect_objects(frame)

    def _list_normalizations(self, output_name: str) -> list[InputNormalization]:
        """Return the normalizations that the exporters of this layout use, the most likely first."""
        layout = self._model.layout
        if layout.box_format is BoxFormat.CELL_OFFSETS:
            return [BGR_255, RGB_IMAGENET]  # Megvii's YOLOX, then ByteTrack's.
        if not layout.has_objectness or layout.anchor_count > 1:
            return [RGB_UNIT]
        is_yolov6 = output_name == "outputs" or (self._model.probe_output[:, 4] == 1).all()
        return [RGB_UNIT, BGR_255] if is_yolov6 else [BGR_255, RGB_IMAGENET, RGB_UNIT]

    def _detect_objects(self, frame: np.ndarray, normalization: InputNormalization) -> np.ndarray:
        height, width = self._model.compute_resized_shape(frame, self._short_side)
        return apply_nms(self._model.predict_boxes(cv2.resize(frame, (width, height)), frame.shape, normalization))


def warn_about_score_threshold(path: Path) -> None:
    """Log a warning, once for each file, if built-in NMS drops boxes that the tracker would use.

    Raises:
        InputError: `path` is unreadable or not an ONNX model.
    """
    file_digest = compute_digest(path)
    if file_digest in _checked_file_digests:
        return
    model = read_onnx_model(path)
    _checked_file_digests.add(file_digest)
    export_arguments = next((entry.value for entry in model.metadata_props if entry.key == "args"), "")
    score_threshold = find_nms_score_threshold(model.graph) or parse_nms_score_threshold(export_arguments)
    if score_threshold and round(score_threshold, 3) > MIN_SCORE:
        logger.warning(
            "%s has built-in NMS that drops boxes with a score below %.3g, but the tracker uses scores down to %g "
            "to follow occluded objects. Export it with nms=False, or with conf=%g.",
            path,
            score_threshold,
            MIN_SCORE,
            MIN_SCORE,
        )


def _get_fixed_input_size(name: str, session: Session) -> tuple[int, int] | None:
    """Return the input height and width, or None if they are dynamic."""
    match session.get_inputs():
        case [image_input] if image_input.type in _DTYPES_BY_INPUT_TYPE:
            match image_input.shape:
                case [1 | str() | None, 3, int(height), int(width)]:
                    return height, width
                case [1 | str() | None, 3, _, _]:
                    return None
    raise InputError(f"{name} is not a YOLO model: it must take one float image of shape (1, 3, H, W)")
