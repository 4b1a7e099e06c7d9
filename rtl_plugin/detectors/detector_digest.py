"""The cache key of saved detections: a digest of every input of a detector other than the frame."""

import ast
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from ..core.errors import InputError
from ..core.files import compute_digest
from ..core.hub import download_hub_file
from .detector_spec import DEFAULT_DETECTOR, TORCHVISION_PREFIX, DetectorSpec, get_detector_kind
from .graph_inspection import list_external_data_files
from .yolox_weights import fetch_yolox_weights

_SOURCE_DIRECTORY = Path(__file__).parent


def compute_detector_digest(spec: DetectorSpec) -> str | None:
    """Return a digest of the detector's name, its files, its library version and the code of this subpackage.

    For a hub model, this requests the current revision from the hub.

    Returns:
        None if the inputs are unknown, in which case detections must not be saved. That includes a model that
        cannot be read, for which `load_detector` reports the cause.

    Raises:
        InputError: The `DETECTOR_FILES` of a script is not a list of existing files.
    """
    if callable(spec):
        return None
    name = str(spec or DEFAULT_DETECTOR)
    dependencies = _list_dependencies(name)
    if dependencies is None:
        return None
    return compute_digest(name, *dependencies, *sorted(_SOURCE_DIRECTORY.glob("*.py")))


def _list_dependencies(name: str) -> list[Path | str] | None:
    """Return the files and versions that determine the detector's output, or None if they are unknown."""
    match get_detector_kind(name):
        case "function":
            return _list_script_dependencies(Path(name.rpartition(":")[0]))
        case "yolox":
            try:
                return [fetch_yolox_weights(name)]
            except InputError:
                return None
        case "onnx":
            try:
                return [Path(name), *list_external_data_files(Path(name))]
            except InputError:
                return None
        case "torchvision":
            from .torch_detectors import get_torchvision_weights

            _, weights_path = get_torchvision_weights(name.removeprefix(TORCHVISION_PREFIX))
            return [weights_path, version("torchvision")] if weights_path.is_file() else None
        case "hub":
            return _list_hub_dependencies(name) if find_spec("transformers") else None


def _list_hub_dependencies(name: str) -> list[Path | str] | None:
    """Return the files of a model directory or the commit hash of a hub model, and the transformers version."""
    if Path(name).is_dir():
        return [*sorted(Path(name).iterdir()), version("transformers")]
    try:
        config_path = download_hub_file(name, "config.json")
    except Exception:  # `load_detector` reports the cause.
        return None
    return [config_path.parent.name, version("transformers")]  # Snapshot directories are named by commit hash.


def _list_script_dependencies(script_path: Path) -> list[Path | str] | None:
    """Return a script and its `DETECTOR_FILES`, without running it. None if it does not declare that list."""
    if script_path.suffix != ".py" or not script_path.is_file():
        return None
    try:
        statements = ast.parse(script_path.read_bytes()).body
    except SyntaxError, ValueError:
        return None
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name("DETECTOR_FILES")], value) | ast.AnnAssign(ast.Name("DETECTOR_FILES"), _, value):
                return [script_path, *_resolve_declared_files(script_path, value)]
    return None


def _resolve_declared_files(script_path: Path, declaration: ast.expr | None) -> list[Path]:
    if not isinstance(declaration, ast.List | ast.Tuple):
        raise InputError(f"{script_path}: DETECTOR_FILES must be a literal list of file names")
    paths = []
    for element in declaration.elts:
        if not (isinstance(element, ast.Constant) and isinstance(element.value, str)):
            raise InputError(f"{script_path}: DETECTOR_FILES must contain literal strings, not {ast.unparse(element)}")
        path = script_path.parent / Path(element.value).expanduser()
        if not path.is_file():
            raise InputError(f"{script_path}: DETECTOR_FILES lists {element.value!r}, but there is no file {path}")
        paths.append(path)
    return paths
