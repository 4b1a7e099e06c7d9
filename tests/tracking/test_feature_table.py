import numpy as np

from rtl_plugin.tracking.feature_table import FeatureTable


def test_multi_column_values_are_named_by_axis():
    features = FeatureTable.from_columns(2, age=3, shift=np.array([[1, 2], [5, 6]]))
    features |= FeatureTable.from_columns(2, iou=np.ones(2)).add_prefix("last")
    assert features.names == ("age", "shift_x", "shift_y", "last_iou")
    assert features.take(np.array([1]))["shift_y"].tolist() == [6]
    assert features.scatter(np.array([0, 2]), 3)["age"].tolist() == [3, 0, 3]
