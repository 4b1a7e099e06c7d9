import numpy as np
import pytest

from rtl_plugin import RtlError


@pytest.mark.parametrize("flags", [(), ("--offline",)])
def test_blur_hides_tracks_missed_frames_and_low_score_detections(run_rtl, checkerboard, output_directory, flags):
    arguments = ("track", checkerboard.path, *checkerboard.flags, "--out", output_directory, *flags)
    video_path = output_directory / "board.mp4"
    assert run_rtl(*arguments)[0] == 0
    assert 9 in checkerboard.find_sharp_frames(video_path, "tracked")
    assert run_rtl(*arguments, "--blur")[0] == 0
    assert checkerboard.find_sharp_frames(video_path, "tracked") == []
    assert checkerboard.find_sharp_frames(video_path, "background") == list(range(1, 21))
    assert checkerboard.find_sharp_frames(video_path, "low_score") == [18, 19, 20]
    assert {path.name for path, _ in checkerboard.measure_thumbnails(output_directory)} >= {"1.jpg", "report.html"}
    assert checkerboard.find_sharp_files(output_directory) == set()


@pytest.mark.parametrize("flags", [(), ("--offline",)])
def test_blur_begins_half_a_second_before_first_detection(run_rtl, checkerboard, tmp_path, output_directory, flags):
    checkerboard.detections_path.write_text("".join(f"{number},-1,21,41,40,100,0.9\n" for number in range(16, 21)))
    arguments = ("track", checkerboard.path, *checkerboard.flags, "--cache", tmp_path / "cache", "--blur", *flags)
    for directory in (output_directory / "decoded", output_directory / "cached"):
        assert run_rtl(*arguments, "--out", directory)[0] == 0
        # Frame 4 is 0.48 s before frame 16. Offline tracking may extend the track, and so the blur, further back.
        assert set(checkerboard.find_sharp_frames(directory / "board.mp4", "tracked")) <= {1, 2, 3}
        assert checkerboard.find_sharp_frames(directory / "board.mp4", "background") == list(range(1, 21))


def test_file_created_during_run_is_preserved_beside_draft(
    track_constant_box, make_small_video, output_directory, read_last_frame_number
):
    def create_file_and_detect(frame):
        (output_directory / "a.csv").write_text("user data")
        return [[5, 5, 25, 45, 0.9]]

    with pytest.raises(RtlError, match=r"a\.csv exists and is not a recorded output"):
        track_constant_box(make_small_video("a.mp4"), detector=create_file_and_detect)
    assert (output_directory / "a.csv").read_text() == "user data"
    assert read_last_frame_number(output_directory / "a.incomplete.txt") == 10


@pytest.mark.usefixtures("checkerboard_camera")
@pytest.mark.parametrize("offline", [False, True])
def test_blur_applies_to_recording(track_constant_box, checkerboard, output_directory, read_images, offline):
    box = checkerboard.boxes["tracked"]
    detections = iter([[]] * 5 + [[[*box, 0.9]]] * 15)
    track_constant_box(0, detector=lambda frame: next(detections), record=True, blur=True, offline=offline)
    assert checkerboard.find_sharp_files(output_directory) == set()
    for name in ("camera.recording.mp4", "camera.mp4"):
        assert checkerboard.find_sharp_frames(output_directory / name, "background") == list(range(1, 21))
    border_saturations = [
        np.ptp(read_images(output_directory / name)[-1][60:120, box[0]], axis=1).mean()
        for name in ("camera.recording.mp4", "camera.mp4")
    ]
    assert [saturation > 30 for saturation in border_saturations] == [False, True]  # Only the video has annotations.


@pytest.mark.usefixtures("checkerboard_camera")
def test_blurred_recording_can_be_rendered(track_constant_box, run_rtl, output_directory, tmp_path, read_images):
    track_constant_box(0, record=True, blur=True)
    arguments = (output_directory / "camera.recording.mp4", output_directory / "camera.txt")
    assert run_rtl("render", *arguments, "--out", tmp_path / "rendered")[0] == 0
    assert len(read_images(tmp_path / "rendered/camera.recording.mp4")) == 20
