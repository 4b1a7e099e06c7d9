import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rtl_plugin.core.boxes import cxcywh_to_xyxy
from rtl_plugin.tracking.offline.camera_path import CameraPath


@given(st.integers(0, 2**31), st.integers(0, 40), st.integers(0, 40))
def test_composed_warp_equals_frame_by_frame_warps(seed, source_frame, frame_count):
    warps = np.eye(2, 3) + np.random.default_rng(seed).normal(0, [0.01, 0, 5], (81, 2, 3)) * [[1, 0, 1], [0, 0, 1]]
    target_frame = source_frame + frame_count
    box = np.array([300.0, 200, 40, 100])
    expected = box
    for warp in warps[source_frame + 1 : target_frame + 1]:
        expected = np.r_[warp @ [*expected[:2], 1], expected[2:] * warp.diagonal()]
    actual = CameraPath(warps).warp_forward(
        cxcywh_to_xyxy(box)[None], np.array([source_frame]), np.array([target_frame])
    )
    assert np.allclose(actual, cxcywh_to_xyxy(expected))
