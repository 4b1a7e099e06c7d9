import numpy as np
import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.evaluation import COLUMNS, evaluate
from rtl_plugin.io.mot import read_labels, write_labels, write_results

trackeval = pytest.importorskip("trackeval")


def compute_reference_scores(directory, benchmark, frame_counts):
    """Let TrackEval read `directory/gt` and `directory/ours` itself, and return its values for `COLUMNS`."""
    dataset = trackeval.datasets.MotChallenge2DBox(
        {"GT_FOLDER": str(directory / "gt"), "TRACKERS_FOLDER": str(directory), "TRACKERS_TO_EVAL": ["ours"]}
        | {"TRACKER_SUB_FOLDER": "", "SKIP_SPLIT_FOL": True, "SEQ_INFO": frame_counts, "BENCHMARK": benchmark}
    )
    data_by_name = {
        name: dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("ours", name), "pedestrian")
        for name in frame_counts
    }
    fields = {}
    for metric in (trackeval.metrics.HOTA(), trackeval.metrics.CLEAR(), trackeval.metrics.Identity()):
        fields |= metric.combine_sequences({name: metric.eval_sequence(data) for name, data in data_by_name.items()})
    percentages = [100 * np.mean(fields[key]) for key in COLUMNS[:6]]
    return percentages + [fields[key] for key in ("MT", "ML", "CLR_FP", "CLR_FN", "IDSW", "Frag")]


@pytest.mark.parametrize(
    ("benchmark", "frame_counts"),
    [("MOT17", {"MOT17-09": 525, "MOT17-02": 600}), ("MOT15", {"TUD-Stadtmitte": 179, "PETS09-S2L1": 795})],
)
def test_scores_equal_trackeval_on_real_labels(shared_data, make_tracks, tmp_path, benchmark, frame_counts):
    generator = np.random.default_rng(0)
    for name in frame_counts:
        labels_path = tmp_path / "gt" / name / "gt" / "gt.txt"
        labels_path.parent.mkdir(parents=True)
        labels_path.write_bytes((shared_data / "labels" / name / "gt.txt").read_bytes())
        labels = read_labels(labels_path)
        labels = labels[(generator.random(len(labels)) < 0.8) & (labels.frames % 50 > 2)]
        boxes = labels.boxes + generator.normal(0, 4, labels.boxes.shape)
        ids = labels.ids + 1000 * (labels.frames // 200)
        write_results(tmp_path / "ours" / f"{name}.txt", make_tracks(labels, boxes=boxes, ids=ids))
    expected = compute_reference_scores(tmp_path, benchmark, frame_counts)
    assert list(evaluate(tmp_path / "gt", tmp_path / "ours").pooled.values()) == pytest.approx(expected, abs=1e-3)


def test_missing_result_is_refused_and_empty_result_is_scored(make_labels, tmp_path):
    write_labels(tmp_path / "clip/gt/gt.txt", make_labels([1]))
    with pytest.raises(InputError, match=r"lacks clip\.txt"):
        evaluate(tmp_path / "clip", tmp_path)
    (tmp_path / "clip.txt").touch()
    assert evaluate(tmp_path / "clip", tmp_path).pooled["FN"] == 4


@pytest.mark.parametrize(
    "labels_name", ["MOT20-01/gt/gt.txt", "MOT20-01/gt/gt_val_half.txt", "MOT20-01/gt.txt", "gt/MOT20-01.txt"]
)
def test_label_file_is_scored_under_name_of_its_sequence(make_labels, make_tracks, tmp_path, labels_name):
    labels = make_labels([1, 6])  # Class 6 is a distractor only in MOT20.
    write_labels(tmp_path / labels_name, labels)
    write_results(tmp_path / "result.txt", make_tracks(labels))
    scores = evaluate(tmp_path / labels_name, tmp_path / "result.txt")
    assert scores.sequences["MOT20-01"]["HOTA"] == pytest.approx(100)


def test_image_beside_label_file_does_not_limit_frames(make_labels, make_tracks, tmp_path):
    labels = make_labels([1])
    write_labels(tmp_path / "gt.txt", labels)
    write_results(tmp_path / "result.txt", make_tracks(labels))
    (tmp_path / "plot.png").touch()
    assert evaluate(tmp_path / "gt.txt", tmp_path / "result.txt").pooled["FN"] == 0


def test_missing_label_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gt\.txt does not exist"):
        evaluate(tmp_path / "gt.txt", tmp_path)
