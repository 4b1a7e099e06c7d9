import os
import pickle
from contextlib import suppress

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtl_plugin.core.errors import InputError
from rtl_plugin.io.sequences import MotSequence, find_sequences
from rtl_plugin.io.sources import open_sources


def write_images(directory, names):
    """Write gray images. The level of the nth, from 1, is 10 n."""
    directory.mkdir(parents=True)
    for image_number, name in enumerate(names, 1):
        image = np.full((8, 8, 3), 10 * image_number, np.uint8)
        (directory / name).write_bytes(cv2.imencode(f".{name.split('.')[-1]}", image)[1].tobytes())
    return directory


def read_image_numbers(directory):
    """Return, for each frame, the number that `write_images` gave its image, or None if it has no image."""
    (source,) = open_sources([directory])
    images = [frame.load_image() for frame in source.read_frames()]
    return [None if image is None else round(image.mean() / 10) for image in images]


@pytest.mark.parametrize(
    "names",
    [
        ["2.jpg", "10.JPG", "100.png"],
        ["0.jpg", "1.jpg", "2.jpg"],
        ["000301.jpg", "000302.jpg", "000303.jpg"],
        ["shot 9.jpeg", "Shot 10.jpg", "shot 11.bmp"],
        ["1700000000100.png", "1700000000133.png", "1700000000167.png"],
    ],
)
def test_images_are_read_in_natural_order_without_other_files(tmp_path, names):
    directory = write_images(tmp_path / "café 街 1", names)
    for name in (".DS_Store", "._2.jpg", "Thumbs.db", "notes.txt"):
        (directory / name).write_bytes(b"not an image")
    assert read_image_numbers(directory) == [1, 2, 3]


@pytest.mark.parametrize("frame_number", [1, 3])
@pytest.mark.parametrize("damage", ["deleted", "empty", "text", "truncated"])
def test_unreadable_image_is_logged_and_shifts_no_frame(tmp_path, caplog, frame_number, damage):
    directory = write_images(tmp_path / "frames", [f"{number:06d}.jpg" for number in range(1, 6)])
    path = directory / f"{frame_number:06d}.jpg"
    content = path.read_bytes()
    if damage == "deleted":
        path.unlink()
    else:
        path.write_bytes({"empty": b"", "text": b"text", "truncated": content[: len(content) // 2]}[damage])
    assert read_image_numbers(directory) == [None if number == frame_number else number for number in range(1, 6)]
    assert (f"no image for frame {frame_number}" if damage == "deleted" else path.name) in caplog.text


@pytest.mark.parametrize("name", ["cover.jpg", "plot 1.png", "frame_2 copy.jpg", "frame_2 (1).jpg", "frame_2.bmp"])
def test_stray_image_is_logged_and_shifts_no_frame(tmp_path, caplog, name):
    directory = write_images(tmp_path / "frames", [*(f"frame_{number}.jpg" for number in range(1, 7)), name])
    (directory / "frame_4.jpg").unlink()
    assert read_image_numbers(directory) == [1, 2, 3, None, 5, 6]
    assert name in caplog.text


@pytest.mark.parametrize(
    "names", [["a.jpg", "b.jpg", "c1.jpg", "c2.jpg"], ["1-57.jpg", "1-58.jpg", "1-59.jpg", "2-00.jpg"]]
)
def test_images_with_varied_names_are_all_frames(tmp_path, names):
    assert read_image_numbers(write_images(tmp_path / "frames", names)) == [1, 2, 3, 4]


def test_declared_frame_count_preserves_gaps_between_images(tmp_path):
    write_images(tmp_path / "img1", ["000002.jpg", "000005.jpg"])
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nseqLength=6")
    assert read_image_numbers(tmp_path) == [None, 1, None, None, 2, None]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("seqinfo.ini", "[Sequence]\nframeRate=29.97\n"),
        ("SeqInfo.INI", "[sequence]\r\nFRAMERATE = 29.97 ; NTSC\r\n  seqlength=30.0\r\n"),
        ("seqinfo.ini", '\ufeff[Sequence]\nname=100%\nframeRate="29.97"\nimDir=IMG1\n'),
    ],
)
def test_seqinfo_variants_give_same_frame_rate(scene, read_times, name, content):
    (scene / "seqinfo.ini").unlink()
    (scene / name).write_bytes(content.encode())
    (source,) = open_sources([scene])
    assert source.fps == 29.97
    assert source.fps_note is None
    assert source.expected_frame_count == 30
    assert source.exact_frame_count == 30
    assert read_times(scene)[10] == pytest.approx(10 / 29.97)


@pytest.mark.parametrize(
    ("image_directory", "exists"), [("left/frames/", True), (".\\Left\\frames", True), ("left/farmes", False)]
)
def test_imdir_accepts_path_and_logs_missing_directory(tmp_path, caplog, image_directory, exists):
    write_images(tmp_path / "left" / "frames", ["1.png", "2.png"])
    (tmp_path / "seqinfo.ini").write_text(f"[Sequence]\nimDir={image_directory}\nseqLength=2\n")
    assert read_image_numbers(tmp_path) == ([1, 2] if exists else [None, None])
    assert (image_directory in caplog.text) != exists


@pytest.mark.parametrize("line", ["frameRate=0", "frameRate=fast", "frameRate=nan", "seqLength=1e12", "just words"])
def test_invalid_seqinfo_error_names_file(scene, line):
    (scene / "seqinfo.ini").write_text(f"[Sequence]\n{line}")
    with pytest.raises(InputError, match=r"seqinfo\.ini"):
        open_sources([scene])


@given(st.binary() | st.text().map(lambda text: f"[Sequence]\nimDir={text}\nframeRate={text}".encode()))
def test_arbitrary_seqinfo_gives_sequence_or_input_error(tmp_path_factory, content):
    directory = tmp_path_factory.mktemp("ini")
    (directory / "seqinfo.ini").write_bytes(content)
    with suppress(InputError):
        assert MotSequence.open(directory).fps > 0


def test_directory_is_searched_recursively(scene, tmp_path):
    write_images(tmp_path / "stills", ["1.png"])
    for name in ("cam10.MP4", "cam2.mkv", "poster.jpg"):
        (tmp_path / name).touch()
    assert [source.name for source in open_sources([tmp_path])] == ["cam2", "cam10", "scene", "stills"]
    assert [sequence.folder for sequence in find_sequences(tmp_path)] == [scene]


def test_sequence_that_contains_results_is_found(scene):
    (scene / ".rtl").mkdir()
    assert [source.name for source in open_sources([scene.parent])] == ["scene"]


def test_non_utf8_file_names_are_read(make_video, tmp_path):
    name = os.fsdecode(b"caf\xe9")
    directory = tmp_path / name
    try:
        write_images(directory / name, [f"{name}1.png"])
    except OSError:
        pytest.skip("this file system accepts only Unicode names")
    make_video(tmp_path / "v.mp4", [np.full((8, 8, 3), 10, np.uint8)]).rename(directory / f"{name}.mp4")
    sources = open_sources([directory])
    assert len(sources) == 2
    for source in sources:
        assert source.compute_digest()
        assert next(source.read_frames()).load_image() == pytest.approx(np.full((8, 8, 3), 10), abs=5)


@pytest.mark.parametrize(("name", "message"), [("nothing.mp4", "does not exist"), ("gt", "contains no videos")])
def test_address_without_footage_is_rejected(scene, name, message):
    with pytest.raises(InputError, match=message):
        open_sources([scene / name])


def test_digest_changes_only_with_footage(scene):
    original_digest = open_sources([scene])[0].compute_digest()
    assert open_sources([scene])[0].compute_digest() == original_digest
    (scene / "img1" / "000007.jpg").write_bytes(b"other")
    assert open_sources([scene])[0].compute_digest() != original_digest


def test_file_url_opens_local_file(clip):
    path = clip.rename(clip.with_name("é 1.mp4"))
    (source,) = open_sources([path.as_uri()])
    assert source.path == path
    assert not source.is_live


def test_unavailable_url_fails_only_when_read(clip, start_file_server):
    url = start_file_server().url
    unavailable, available = pickle.loads(pickle.dumps(open_sources([f"{url}/missing.mp4", f"{url}/{clip.name}"])))
    assert available.expected_frame_count == 30
    with pytest.raises(InputError, match=r"missing.*404"):
        unavailable.read_frames()


@pytest.mark.parametrize("password", ["s3/cret@", "12/cret@", "s3#cret@", "s3?cret@", "s3cret"])
def test_malformed_url_error_omits_password(password):
    with pytest.raises(InputError, match="%2F") as error_info:
        open_sources([f"rtsp://ann:{password}127.0.0.1/live"])
    assert "cret" not in str(error_info.value)
    assert error_info.value.__context__ is None


@pytest.mark.parametrize("prefix", ["", " rtsp://", '"rtsp://', "rtsp:/", "rtsp//", "rtsp:\\\\"])
def test_mistyped_url_error_omits_password(prefix):
    with pytest.raises(InputError, match=r"\*\*\*@127\.0\.0\.1/live' does not exist") as error_info:
        open_sources([f"{prefix}ann:s3cret@127.0.0.1/live"])
    assert "cret" not in str(error_info.value)
