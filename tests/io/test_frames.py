from functools import partial

import numpy as np
import pytest

from rtl_plugin.io.frames import Frame, IncompleteSourceError, defer_decoding, prefetch_frames


def generate_frames(count, generated_numbers):
    """Yield `count` frames whose images are their numbers, append each to `generated_numbers`, and then fail."""
    for number in range(1, count + 1):
        generated_numbers.append(number)
        yield Frame(number, number / 10, partial(np.array, number))
    raise IncompleteSourceError("truncated")


def test_image_is_loaded_once_on_first_use():
    frame = Frame(1, 0.0, partial(np.zeros, 3))
    assert not frame.is_decoded
    assert frame.load_image() is frame.load_image()
    assert frame.is_decoded


def test_prefetch_is_bounded_and_yields_every_frame_before_error():
    generated_numbers = []
    received_numbers = []
    with pytest.raises(IncompleteSourceError):
        for frame in prefetch_frames(generate_frames(20, generated_numbers), queue_size=3):
            received_numbers.append(frame.number)
            assert len(generated_numbers) <= frame.number + 3
    assert received_numbers == list(range(1, 21))


def test_deferred_decoding_stops_at_last_requested_image():
    generated_numbers = []
    frames = defer_decoding(generate_frames(9, generated_numbers), range(9))
    assert [frame.load_image() for frame in frames if frame.number in (2, 4)] == [2, 4]
    assert generated_numbers == [1, 2, 3, 4]
