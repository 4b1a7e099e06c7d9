from pathlib import Path

import pytest

from benchmarks.unit_costs import measure_model

DOCUMENTATION_PATH = Path(__file__).parents[2] / "docs" / "torchreid.md"


@pytest.mark.parametrize("model_name", ["rtl_resnet18", "rtl_resnet50", "rtl_osnet_x1_0"])
def test_documented_cost_of_units_equals_measurement(model_name):
    cells = measure_model(model_name)
    assert f"| {' | '.join(cells)} |" in DOCUMENTATION_PATH.read_text(encoding="utf-8").splitlines()
