import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from rtl_plugin.io.archive import load_archive, save_archive


@settings(max_examples=3)
@given(st.integers(1, 255))
def test_archive_with_one_corrupt_byte_is_correct_or_absent(tmp_path_factory, bit_mask):
    path = tmp_path_factory.mktemp("archive") / "a.npz"
    save_archive(path, {"name": "a"}, rows=np.arange(5))
    content = path.read_bytes()
    assert load_archive(path, "rows")
    for index in range(len(content)):
        path.write_bytes(content[:index] + bytes([content[index] ^ bit_mask]) + content[index + 1 :])
        if archive := load_archive(path, "rows"):
            assert archive[0] == {"name": "a"}
            assert archive[1]["rows"].tolist() == [0, 1, 2, 3, 4]
