from collections import Counter
from itertools import islice

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rtl_plugin.training.samplers import IdentitySampler, SeededSampler


def sample_batches(sampler, batch_count):
    return list(islice(sampler.generate_batches(np.random.default_rng(0)), batch_count))


@given(st.lists(st.integers(1, 30), min_size=4, max_size=20), st.integers(1, 4), st.integers(1, 4), st.integers(1, 5))
def test_batches_are_full_and_identities_equally_frequent(track_lengths, identity_count, instance_count, group_size):
    person_ids = np.repeat(range(len(track_lengths)), track_lengths)
    batch_size = identity_count * instance_count
    sampler = IdentitySampler(person_ids.tolist(), (person_ids % 3).tolist(), batch_size, instance_count, group_size)
    batch_counts = Counter()
    for batch in sample_batches(sampler, 3 * len(track_lengths)):
        image_counts = Counter(person_ids[batch].tolist())
        assert list(image_counts.values()) == [instance_count] * identity_count
        batch_counts.update(image_counts.keys())
    assert len(batch_counts) == len(track_lengths)
    assert max(batch_counts.values()) - min(batch_counts.values()) <= 1


def test_camera_group_fills_batch_from_one_camera():
    camera_ids = [person_id // 8 for person_id in range(24)]
    sampler = IdentitySampler(range(24), camera_ids, batch_size=4, instance_count=1, camera_group_size=4)
    for batch in sample_batches(sampler, 12):
        assert len({camera_ids[index] for index in batch}) == 1


def test_seeded_sampler_continues_batch_into_next_pass():
    assert sample_batches(SeededSampler(range(5), batch_size=3), 3) == [[0, 1, 2], [3, 4, 0], [1, 2, 3]]
