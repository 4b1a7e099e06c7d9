"""The suites' builder, on small files in the layouts of the public ones."""

import cv2
import numpy as np
import pytest

from benchmarks import suites
from rtl_plugin.detectors import load_detector
from rtl_plugin.io.sequences import MotSequence, find_sequences

KITTI_LABELS = """\
0 -1 DontCare -1 -1 -10 600 100 700 200 -1 -1 -1 -1 -1 -1 -1
0 0 Car 0 0 0 10 100 50 120 1 1 1 1 1 1 1
0 1 Van 0 0 0 100 100 150 150 1 1 1 1 1 1 1
0 2 Car 1 0 0 200 100 250 150 1 1 1 1 1 1 1
0 3 Car 0 3 0 300 100 350 150 1 1 1 1 1 1 1
2 4 Pedestrian 0 2 0 400 100 420 150 1 1 1 1 1 1 1
2 5 Cyclist 0 0 0 500 100 520 150 1 1 1 1 1 1 1
"""
# Small but on a label; small and on nothing; in the unlabeled region; false.
KITTI_DETECTIONS = "0,10,100,50,120,0.9\n0,800,100,840,120,0.8\n0,610,110,690,190,0.7\n1,900,100,950,150,0.6\n"


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def encode_image(gray_level):
    return cv2.imencode(".jpg", np.full((8, 16, 3), gray_level, np.uint8))[1].tobytes()


def format_rows(frame_count, suffix, track_id=1):
    """One box a frame, whose left edge is the frame's number."""
    return "".join(f"{frame},{track_id},{frame},11,20,40,{suffix}\n" for frame in range(1, frame_count + 1))


def write_sequence(directory, frame_count, track_id=1):
    write_file(directory / "seqinfo.ini", f"[Sequence]\nframeRate=30\nseqLength={frame_count}\n")
    write_file(directory / "gt/gt.txt", format_rows(frame_count, "1,1,0.5", track_id))
    write_file(directory / "det/det.txt", format_rows(frame_count, "0.25"))
    for frame in range(1, frame_count + 1):
        write_file(directory / f"img1/{frame:06d}.jpg", encode_image(5 * frame))


@pytest.fixture(scope="module")
def download_directory(tmp_path_factory):
    root = tmp_path_factory.mktemp("downloads")
    for name in suites.MOT17_VIDEOS:
        write_sequence(root / f"MOT17/train/{name}-FRCNN", 40)
        write_file(
            root / f"UCMCTrack/det_results/mot17/yolox_x_ablation/{name}-SDP.txt", format_rows(40, "0.75,-1,-1,-1")
        )
    for name in suites.MOT15_VIDEOS:
        write_sequence(root / "MOT15/train" / name, 2)
        write_file(root / f"sort/data/train/{name}/det/det.txt", format_rows(2, "0.75,-1,-1,-1"))
    write_sequence(root / "MOT20/train/MOT20-01", 3)
    write_file(root / "UCMCTrack/det_results/mot20/MOT20-01.txt", format_rows(3, "0.75,-1,-1,-1"))
    for number in suites.DANCE_VIDEOS + suites.DANCE_FIT_VIDEOS:
        write_sequence(root / f"dancetrack/val/dancetrack{number:04d}", 2, track_id=0)
        write_file(
            root / f"imm-jhse/det_results/dance/val/dancetrack{number:04d}.txt", format_rows(2, "0.7500001,-1,-1,-1")
        )
    for drive in range(21):
        write_file(root / f"KITTI/training/label_02/{drive:04d}.txt", KITTI_LABELS)
        for kind, text in (("Car", KITTI_DETECTIONS), ("Pedestrian", "")):
            write_file(root / f"DeepFusionMOT/data/detections/2D/rrc/training/{kind}/{drive:04d}.txt", text)
    for scene, numbers in suites.DRONE_VIDEOS.items():
        for directory in (root / f"SDD/annotations/{scene}/video{number}" for number in numbers):
            write_file(directory / "annotations.txt", '0 1 2 5 9 0 0 1 0 "Biker"\n0 1 2 5 9 1 1 0 1 "Biker"\n')
            write_file(directory / "reference.jpg", encode_image(0))
    for name in suites.GMOT_VIDEOS:
        write_file(root / f"GMOT40/track_label/{name}.txt", "1,1,6,5,9,9,1,-1,-1,-1\n0,1,5,5,9,9,1,-1,-1,-1\n")
    return root


@pytest.fixture(scope="module")
def data_directory(download_directory, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("data")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(suites, "load_detector", lambda name: load_detector(lambda frame: [[2, 3, 6, 11, 0.5]]))
        assert suites.main([str(download_directory), str(output_directory)]) == 0
    return output_directory


def read_rows(data_directory, name, kind):
    return (data_directory / name / kind / f"{kind}.txt").read_text().split()


def test_every_suite_is_built_and_readable(data_directory):
    counts = {}
    for suite in data_directory.glob("*/*"):
        counts[suite.relative_to(data_directory).as_posix()] = sum(
            len(sequence.read_labels()) > 0 for sequence in find_sequences(suite)
        )
    assert counts == {
        **{"suites/val-yolox": 6, "suites/val-yolox-5fps": 18, "suites/val-yolox-2fps": 18, "suites/val-frcnn": 6},
        **{"suites/mot15": 2, "suites/crowd": 1, "suites/dance": 6, "suites/kitti": 10},
        **{"suites/val-nano": 6, "suites/pets-nano": 1},
        **{"fit/dance": 13, "fit/kitti": 15, "fit/drone": 8, "fit/gmot": 10},
    }


@pytest.mark.parametrize(
    ("name", "source_frame_numbers", "fps", "score"),
    [
        ("val-frcnn/MOT17-02", range(22, 41), 30, 0.25),
        ("val-yolox/MOT17-02", range(22, 41), 30, 0.75),
        ("val-yolox-5fps/MOT17-02-p2", [24, 30, 36], 5, 0.75),
        ("val-yolox-2fps/MOT17-02-p0", [22, 37], 2, 0.75),
        ("mot15/TUD-Stadtmitte", [1, 2], 30, 0.75),
    ],
)
def test_images_labels_and_detections_are_renumbered_alike(data_directory, name, source_frame_numbers, fps, score):
    sequence = MotSequence.open(data_directory / "suites" / name)
    assert (sequence.fps, set(sequence.read_detections().scores)) == (fps, {score})
    assert [round(sequence.read_image(number).mean() / 5) for number in sequence.image_paths] == [*source_frame_numbers]
    for table in (sequence.read_labels(), sequence.read_detections()):
        assert (table.frames.tolist(), (table.boxes[:, 0] + 1).tolist()) == (
            [*sequence.image_paths],
            [*source_frame_numbers],
        )


def test_nano_detections_are_written_as_mot_text(data_directory):
    assert read_rows(data_directory, "suites/pets-nano/PETS09-S2L1", "det") == ["1,-1,3,4,4,8,0.5", "2,-1,3,4,4,8,0.5"]


def test_crowd_is_scaled_by_half(data_directory):
    sequence = MotSequence.open(data_directory / "suites/crowd/MOT20-01")
    assert sequence.read_image(3).shape == (4, 8, 3)
    assert sequence.read_labels().boxes[2].tolist() == sequence.read_detections().boxes[2].tolist() == [1, 5, 11, 25]


def test_kitti_rules_mark_distractors_and_drop_ignored_detections(data_directory):
    assert read_rows(data_directory, "suites/kitti/KITTI-car-0001", "gt") == [
        "1,1,10,100,40,20,1,1,1",
        *(f"1,{n + 1},{n}00,100,50,50,0,8,1" for n in (1, 2, 3)),
    ]
    assert read_rows(data_directory, "suites/kitti/KITTI-car-0001", "det") == [
        "1,-1,10,100,40,20,0.9",
        "2,-1,900,100,50,50,0.6",
    ]
    assert read_rows(data_directory, "suites/kitti/KITTI-ped-0001", "gt") == ["3,5,400,100,20,50,1,1,1"]


def test_drone_gmot_and_dance_labels_are_converted(data_directory):
    assert read_rows(data_directory, "fit/drone/gates-video4", "gt") == ["1,1,1,2,4,7,1,1,0.3"]
    assert read_rows(data_directory, "fit/gmot/ball-3", "gt") == ["1,2,5,5,9,9,1,1,1", "2,2,6,5,9,9,1,1,1"]
    assert read_rows(data_directory, "suites/dance/dancetrack0005", "gt")[0] == "1,1,1,11,20,40,1,1,0.5"
    assert read_rows(data_directory, "suites/dance/dancetrack0005", "det")[0] == "1,1,1,11,20,40,0.75"


def test_missing_file_is_named_and_nothing_is_written(tmp_path, capsys):
    assert suites.main([str(tmp_path), str(tmp_path / "out"), "fit/gmot"]) == 1
    assert "airplane-2.txt is missing" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_existing_suite_is_not_modified(download_directory, tmp_path):
    write_file(tmp_path / "fit/gmot/mine.txt", "mine")
    assert suites.main([str(download_directory), str(tmp_path), "fit/gmot"]) == 0
    assert [path.name for path in (tmp_path / "fit/gmot").iterdir()] == ["mine.txt"]
