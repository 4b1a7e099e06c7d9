"""The install script with the real pip, in a new environment, on tiny wheels that clash as the real ones do."""

import os
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

SCRIPT_PATH = Path(__file__).parents[2] / "scripts" / "install.py"


def write_wheel(directory, name, version, module, requirements=()):
    stem = f"{name.replace('-', '_')}-{version}"
    requirement_lines = "".join(f"Requires-Dist: {requirement}\n" for requirement in requirements)
    files = {
        f"{module}.py": f"BUILD = '{name} {version}'",
        f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requirement_lines}",
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{stem}.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(path := directory / f"{stem}-py3-none-any.whl", "w") as wheel:
        for file, text in files.items():
            wheel.writestr(file, text)
    return path


@pytest.mark.parametrize(
    ("installed_packages", "expected"),
    [
        (
            ["onnxruntime-gpu", "opencv-python-headless", "numpy<2"],
            ["onnxruntime-gpu 1.22.0", "opencv-python-headless 4.8.1", "numpy 1.26", "scorer 1"],
        ),
        ([], ["onnxruntime 1.22.1", "opencv-python 5.0", "numpy 2.0", "scorer 1"]),
    ],
)
def test_install_keeps_alternative_builds(tmp_path, installed_packages, expected):
    pip = pytest.importorskip("pip")
    for wheel in (
        ("numpy", "1.26", "numpy"),
        ("numpy", "2.0", "numpy"),
        ("onnxruntime", "1.22.1", "onnxruntime"),
        ("onnxruntime-gpu", "1.22.0", "onnxruntime"),
        ("opencv-python", "4.8.1", "cv2", ["numpy"]),
        ("opencv-python", "5.0", "cv2", ["numpy>=2"]),
        ("opencv-python-headless", "4.8.1", "cv2", ["numpy"]),
        ("scorer", "1", "scorer", ["opencv-python"]),
    ):
        write_wheel(tmp_path, *wheel)
    project = write_wheel(tmp_path, "project", "1", "project", ["onnxruntime>=1.17", "opencv-python>=4.8", "scorer"])
    venv.create(tmp_path / "venv", symlinks=sys.platform != "win32")
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools" / "pip").symlink_to(Path(pip.__file__).parent)  # much faster than installing it
    python = tmp_path / "venv" / ("Scripts" if sys.platform == "win32" else "bin") / "python"

    def run_python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "tools")}
        return subprocess.check_output([python, *arguments], env=environment, text=True)

    index_options = ("--no-index", "--find-links", tmp_path)
    if installed_packages:
        run_python("-m", "pip", "install", *index_options, *installed_packages)
    run_python(SCRIPT_PATH, *index_options, project)
    modules = "onnxruntime, cv2, numpy, scorer"
    script = f"import project, {modules}\nfor module in {modules}: print(module.BUILD)"
    assert run_python("-c", script).splitlines() == expected
