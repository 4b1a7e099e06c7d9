from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtl_plugin.core.errors import InputError
from rtl_plugin.io.sequences import MotSequence, deduplicate_videos, find_sequences


def open_sequence(directory, info_line):
    directory.mkdir(exist_ok=True)
    (directory / "seqinfo.ini").write_text(f"[Sequence]\n{info_line}\n")
    return MotSequence.open(directory)


@pytest.mark.parametrize("text", ["29.97", "29,97", "30000/1001", "30000 / 1001"])
def test_frame_rate_notations_are_equivalent(tmp_path, text):
    assert open_sequence(tmp_path, f"frameRate={text}").fps == pytest.approx(29.97, abs=1e-4)


@pytest.mark.parametrize("line", ["frameRate=30/0", "frameRate=30/", "frameRate=1,2,3", "seqLength=1,050"])
def test_invalid_number_error_names_key(tmp_path, line):
    with pytest.raises(InputError, match=f"seqinfo.ini: {line.partition('=')[0]} is"):
        open_sequence(tmp_path, line)


@given(st.text("0123456789,./e- "))
def test_frame_rate_is_positive_or_refused(tmp_path_factory, text):
    with suppress(InputError):
        assert open_sequence(tmp_path_factory.getbasetemp() / "frame_rate", f"frameRate={text}").fps > 0


def test_short_seq_length_error_names_cause_and_remedy(tmp_path):
    (tmp_path / "det").mkdir()
    (tmp_path / "det" / "det.txt").write_text("4,-1,5,5,9,9\n12,-1,5,5,9,9\n")
    with pytest.raises(InputError, match=r"has 3 frames.*seqLength in seqinfo\.ini, raise it to at least 12"):
        open_sequence(tmp_path, "seqLength=3").read_detections()


def test_images_extend_short_seq_length(scene):
    assert open_sequence(scene, "seqLength=3").read_labels().frames.max() == 30


def test_mot17_video_is_listed_once(tmp_path):
    for name in ("MOT17-02-DPM", "MOT17-02-SDP", "MOT17-04-SDP"):
        open_sequence(tmp_path / name, "")
    sequences = deduplicate_videos(find_sequences(tmp_path))
    assert [sequence.name for sequence in sequences] == ["MOT17-02-DPM", "MOT17-04-SDP"]
