"""Labels with custom classes. Object n is stationary at x = 200 n for ten frames."""

import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.evaluation import evaluate

pytest.importorskip("trackeval")

LABEL_CLASSES = {1: 1, 2: 2, 3: 2}  # One car and two people.
CLASS_NAMES = "car\nperson"
MOT_CLASS_NAMES = (
    "pedestrian\nperson on vehicle\ncar\nbicycle\nmotorbike\nnon motorized vehicle\nstatic person\ndistractor"
)


def format_rows(suffix_by_id):
    return "".join(
        f"{frame},{object_id},{200 * object_id + 1},101,60,150,{suffix}\n"
        for frame in range(1, 11)
        for object_id, suffix in suffix_by_id.items()
    )


@pytest.fixture
def compute_scores(tmp_path):
    """The first two arguments map ids to classes. A track's class goes in column 8 or, if it is text, in a CSV."""

    def write_and_evaluate(label_classes, track_classes, names=None, ignored_ids=(), name="clip", classes=None):
        labels_directory = tmp_path / name / "gt"
        labels_directory.mkdir(parents=True, exist_ok=True)
        suffixes = {key: f"{int(key not in ignored_ids)},{value},1.0" for key, value in label_classes.items()}
        (labels_directory / "gt.txt").write_text(format_rows(suffixes))
        if names:
            (labels_directory / "labels.txt").write_text(names)
        class_ids = {key: -1 if isinstance(value, str) else value for key, value in track_classes.items()}
        suffixes = {key: f"0.9,{value},-1,-1" for key, value in class_ids.items()}
        (tmp_path / f"{name}.txt").write_text(format_rows(suffixes))
        if class_ids != track_classes:
            lines = (
                f"{name},1,0,{track_id},{class_name},{200 * track_id},100,{200 * track_id + 60},250,0.9\n"
                for track_id, class_name in track_classes.items()
            )
            (tmp_path / f"{name}.csv").write_text("source,frame,time,id,class,x1,y1,x2,y2,score\n" + "".join(lines))
        return evaluate(tmp_path, tmp_path, classes=classes)

    return write_and_evaluate


def count_errors(scores):
    """Return the false positives and false negatives of each class."""
    return {name: (metrics["FP"], metrics["FN"]) for name, metrics in scores.classes.items()}


@pytest.mark.parametrize(
    "track_classes",
    [
        {1: "car", 2: "person", 3: "person"},
        {1: "truck", 2: "Pedestrian", 3: "Pedestrian"},
        {1: "2", 2: "0", 3: "0"},
        {1: 2, 2: 0, 3: 0},
        {1: 2, 2: 1, 3: 1},
        LABEL_CLASSES,
        dict.fromkeys(LABEL_CLASSES, -1),
    ],
    ids=["names", "other names", "ids in the CSV", "COCO ids", "swapped ids", "same ids", "none"],
)
@pytest.mark.parametrize("names", [CLASS_NAMES, None])
def test_perfect_tracks_score_100_with_any_class_encoding(compute_scores, track_classes, names):
    scores = compute_scores(LABEL_CLASSES, track_classes, names)
    assert list(scores.classes) == (["car", "person"] if names else ["1", "2"])
    assert [metrics["HOTA"] for metrics in (scores.pooled, *scores.classes.values())] == pytest.approx([100] * 3)
    assert "own classes" in scores.rules[0]


@pytest.mark.parametrize("track_classes", [{1: "car", 2: "person", 3: "car"}, {1: 1, 2: 2, 3: 1}])
def test_wrong_class_is_false_positive_and_miss(compute_scores, track_classes):
    scores = compute_scores(LABEL_CLASSES, track_classes, CLASS_NAMES)
    assert count_errors(scores) == {"car": (10, 0), "person": (0, 10)}
    assert scores.pooled["DetA"] == pytest.approx(50)
    assert scores.pooled == scores.sequences["clip"]


def test_untracked_class_is_missed(compute_scores):
    scores = compute_scores(LABEL_CLASSES, {2: "person", 3: "person"}, CLASS_NAMES)
    assert count_errors(scores) == {"car": (0, 10), "person": (0, 0)}
    assert "--classes person" in scores.rules[-1]


@pytest.mark.parametrize("classes", ["person", "People", "2"])
def test_class_is_selected_by_name_synonym_or_id(compute_scores, classes):
    scores = compute_scores(LABEL_CLASSES, {2: "person", 3: "person"}, CLASS_NAMES, classes=classes)
    assert count_errors(scores) == {"person": (0, 0)}


def test_misspelled_class_gets_suggestion(compute_scores):
    with pytest.raises(InputError, match="did you mean 'person'"):
        compute_scores(LABEL_CLASSES, {}, CLASS_NAMES, classes="persn")


def test_unlabeled_class_is_excluded_unless_declared(compute_scores):
    track_classes = {1: "car", 2: "person", 3: "person", 4: "dog", 5: "bus"}
    scores = compute_scores(LABEL_CLASSES, track_classes, CLASS_NAMES + "\nbus")
    assert count_errors(scores) == {"car": (0, 0), "person": (0, 0), "bus": (10, 0)}
    assert "dog is not labelled" in scores.rules[-1]


@pytest.mark.parametrize(
    ("classes", "expected"),
    [(None, {"car": (0, 0), "person": (0, 0), "(none)": (10, 0)}), ("person", {"person": (10, 0)})],
)
def test_unmatched_track_without_class_is_false_positive(compute_scores, classes, expected):
    scores = compute_scores(LABEL_CLASSES, dict.fromkeys([1, 2, 3, 4], -1), CLASS_NAMES, classes=classes)
    assert count_errors(scores) == expected


def test_box_on_ignored_label_is_not_false_positive(compute_scores):
    scores = compute_scores(LABEL_CLASSES, LABEL_CLASSES, CLASS_NAMES, ignored_ids=[3])
    assert count_errors(scores) == {"car": (0, 0), "person": (0, 0)}


def test_synonym_with_matching_labels_is_chosen(compute_scores):
    assert count_errors(compute_scores({1: 1}, {1: "person"}, "pedestrian\npeople")) == {"pedestrian": (0, 0)}


def test_label_classes_may_start_at_zero(compute_scores):
    assert compute_scores({1: 0, 2: 0}, {1: -1, 2: -1}).pooled["HOTA"] == pytest.approx(100)


def test_sequence_with_only_class_1_follows_other_sequences(compute_scores):
    compute_scores(LABEL_CLASSES, LABEL_CLASSES)
    assert count_errors(compute_scores({1: 1}, {1: 1}, name="other")) == {"1": (0, 0), "2": (0, 0)}


@pytest.mark.parametrize("names", [None, MOT_CLASS_NAMES])
def test_motchallenge_classes_get_motchallenge_rules(compute_scores, names):
    scores = compute_scores({1: 1, 2: 7, 3: 3}, {1: -1, 2: -1, 3: -1}, names, ignored_ids=[2, 3])
    assert count_errors(scores) == {"pedestrian": (10, 0)}
    assert "rules of MOTChallenge" in scores.rules[0]
