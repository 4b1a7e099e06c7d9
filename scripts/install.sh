#!/bin/sh
# Install this checkout into .venv (or $VENV), which is made if absent. The argument names the extras: all, dev, ...
set -eu
cd "$(dirname "$0")/.."
venv=${VENV:-.venv}

[ -x "$venv/bin/pip" ] || "${PYTHON:-python$(cat .python-version)}" -m venv "$venv"
"$venv/bin/python" scripts/install.py --editable ".[${1:-all}]"

# opencv-python needs libGL, which servers and containers often lack. The headless build is the same module without it.
if ! "$venv/bin/python" -c "import cv2" 2>/dev/null; then
    version=$("$venv/bin/python" -c "from importlib.metadata import version; print(version('opencv-python'))")
    "$venv/bin/pip" install --force-reinstall --no-deps "opencv-python-headless==$version"
fi
