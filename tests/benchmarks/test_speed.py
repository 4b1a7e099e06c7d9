import json
import subprocess
import sys
from pathlib import Path

import pytest


def test_quick_run_writes_measurements_and_plot(scene, tmp_path):
    for module_name in ("psutil", "trackeval"):
        pytest.importorskip(module_name)
    arguments = [scene.parent, "--quick", "--rows", "race", "offline", "process", "--peers", "--out", tmp_path]
    subprocess.run([sys.executable, "-m", "benchmarks.speed", *arguments], cwd=Path(__file__).parents[2], check=True)
    rows = json.loads((tmp_path / "speed.json").read_text())["rows"]
    values = {measurement["name"]: measurement["value"] for row in rows.values() for measurement in row}
    assert values["rtl: HOTA"] > 50
    assert values["rtl track: memory of all its processes"] > 0
    assert (tmp_path / "hota-time.png").exists()
