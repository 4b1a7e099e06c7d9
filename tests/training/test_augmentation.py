import numpy as np

from rtl_plugin.training.augmentation import synthesize_identities


def test_synthetic_identity_is_consistent_across_images_and_marked():
    rng = np.random.default_rng(0)
    person_ids = np.repeat(range(20), 2)
    original_images = rng.integers(0, 256, (20, 32, 16, 3), np.uint8)[person_ids]
    images = original_images.copy()
    is_modified = synthesize_identities(images, person_ids, rng)
    np.testing.assert_array_equal(images[::2], images[1::2])
    assert 0 < is_modified.sum() < len(person_ids)
    np.testing.assert_array_equal(images[~is_modified], original_images[~is_modified])
