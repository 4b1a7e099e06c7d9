"""Run `pip install` without overwriting alternative builds of ONNX Runtime and OpenCV.

    python scripts/install.py ".[all]"

The arguments are pip's. onnxruntime-gpu and opencv-python-headless provide the same modules as onnxruntime and
opencv-python under other distribution names, so pip would install the default builds over them, for this package or
for any of its dependencies. This script resolves the installation with pip, and installs all of it but those builds.
"""

import json
import re
import subprocess
import sys
import tempfile
from importlib.metadata import distributions
from pathlib import Path

ALTERNATIVE_BUILD_PATTERNS = {
    "onnxruntime": r"onnxruntime-(gpu|directml|openvino|qnn|rocm|migraphx)",
    "opencv-python": r"opencv-python-headless|opencv-contrib-python(-headless)?",
}


def main(arguments: list[str]) -> None:
    provided_versions = find_provided_versions()
    # The default build of the same release has the same requirements, so NumPy stays compatible with the alternative.
    pins = [f"{name}=={'.'.join(version.split('.')[:2])}.*" for name, version in provided_versions.items()]
    versions = resolve_dependencies([*arguments, *pins])
    requirements = [f"{name}=={version}" for name, version in versions.items() if name not in provided_versions]
    run_pip_install("--no-deps", *arguments, *requirements)


def find_provided_versions() -> dict[str, str]:
    """Return the version of each installed alternative build, by the name of the default build that it replaces."""
    installed_versions = {
        normalize_name(distribution.metadata["Name"] or ""): distribution.version for distribution in distributions()
    }
    provided_versions = {}
    for default_name, pattern in ALTERNATIVE_BUILD_PATTERNS.items():
        for name, version in sorted(installed_versions.items()):
            if re.fullmatch(pattern, name) and default_name not in installed_versions:
                print(f"Keeping {name} {version} instead of {default_name}.")
                provided_versions[default_name] = version
    return provided_versions


def resolve_dependencies(arguments: list[str]) -> dict[str, str]:
    """Return the versions, by name, of the packages that `pip install ARGUMENTS` would take from an index."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        report_path = Path(temporary_directory, "report.json")
        run_pip_install("--dry-run", "--quiet", "--report", str(report_path), *arguments)
        packages = json.loads(report_path.read_bytes())["install"]
    return {
        normalize_name(package["metadata"]["name"]): package["metadata"]["version"]
        for package in packages
        if not package["is_direct"]
    }


def run_pip_install(*arguments: str) -> None:
    if exit_code := subprocess.run([sys.executable, "-m", "pip", "install", *arguments]).returncode:
        sys.exit(exit_code)


def normalize_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


if __name__ == "__main__":
    main(sys.argv[1:])
