import cv2
import numpy as np
import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.io.crop_sets import read_crop_set_margin, read_crops, sample_crops


@pytest.mark.parametrize(("text", "message"), [('{"version": 99, "margin": 0}', "newer"), ("[]", "not a valid")])
def test_unreadable_manifest_is_rejected(tmp_path, text, message):
    (tmp_path / "crops.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_crop_set_margin(tmp_path)


def test_margin_is_removed_on_reading(tmp_path):
    (tmp_path / "crops.json").write_text('{"version": 1, "margin": 0.5}')
    path = tmp_path / "train" / "person" / "1.png"
    path.parent.mkdir(parents=True)
    cv2.imwrite(str(path), np.pad(np.full((8, 8), 200, np.uint8), 4))
    assert (read_crops([path], (8, 8)) == 200).all()


def test_sampling_balances_people(tmp_path):
    path = tmp_path / "1.png"
    cv2.imwrite(str(path), np.zeros((4, 4), np.uint8))
    _, person_indices = sample_crops({"long": [path] * 50, "short": [path] * 3}, (4, 4), 6)
    assert np.bincount(person_indices).tolist() == [3, 3]
