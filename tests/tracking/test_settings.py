"""Validation of the tracker's settings, their YAML files, and the internal config."""

from dataclasses import fields, replace

import numpy as np
import pytest

from rtl_plugin import RtlError, Tracker, VideoTracker
from rtl_plugin.tracking.config_migration import CONFIG_FIELD_NAMES, migrate_thresholds
from rtl_plugin.tracking.reid_classes import ReidClassResolver
from rtl_plugin.tracking.settings import PaperSettings, TrackSettings, load_settings
from rtl_plugin.tracking.tracker_config import ReidConfig, TrackerConfig

BOX = (10, 20, 300, 400)
TRIANGLE = ((0, 0), (90, 0), (0, 90))
CLASS_NAMES = {0: "Pedestrian", 2: "car", 7: "truck"}


@pytest.fixture
def load_yaml(tmp_path):
    def load_text(text, encoding="utf-8"):
        (tmp_path / "settings.yaml").write_text(text, encoding)
        return load_settings(tmp_path / "settings.yaml")

    return load_text


def test_packaged_files_equal_defaults():
    assert load_settings("default") == TrackSettings()
    assert load_settings("configs/track/paper.yaml") == PaperSettings()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("memory", ["100", "100.0", "1e2", "'100'", "0100"])
def test_file_is_read_in_any_encoding_and_number_format(load_yaml, tmp_path, encoding, memory):
    settings = load_yaml(f"# Caméra\r\nmemory: {memory}\r\ncamera_motion: No\r\nmodel: m\r\n", encoding)
    assert settings == TrackSettings(memory=100, camera_motion=False, model=str(tmp_path / "m"))


@pytest.mark.parametrize(("text", "expected"), [("yes", True), ("On", True), ("no", False), ("OFF", False)])
def test_boolean_setting_accepts_yaml_1_1_words(load_yaml, text, expected):
    assert load_yaml(f"embed_all: {text}").embed_all is expected


@pytest.mark.parametrize("name", ["no", "12:30", "2024-01-05"])
def test_model_name_is_not_converted_to_another_type(load_yaml, tmp_path, name):
    assert load_yaml(f"model: {name}").model_file == tmp_path / name


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ()),
        ("[]", ()),
        ("[10, 20, 300, 400]", (BOX,)),
        ("[[0010, 0020, 0300, 0400]]", (BOX,)),
        ("[[0, 0], [90, 0], [0, 90]]", (TRIANGLE,)),
        ("[[10, 20, 300, 400], [[0, 0], [90, 0], [0, 90]]]", (BOX, TRIANGLE)),
    ],
)
def test_ignore_accepts_empty_single_and_multiple_regions(load_yaml, text, expected):
    assert load_yaml(f"ignore: {text}").ignore == expected


@pytest.mark.parametrize(
    ("regions", "expected"), [(BOX, BOX), ([BOX], BOX), (TRIANGLE, TRIANGLE), ([TRIANGLE], TRIANGLE)]
)
def test_ignore_accepts_arrays(regions, expected):
    assert TrackSettings(ignore=np.array(regions)).ignore == (expected,)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("", None), ("[0, '2']", (0, 2)), ("[person, 7]", ("person", 7)), ("person", ("person",)), ("0", (0,))],
)
def test_reid_classes_accepts_ids_and_names(load_yaml, text, expected):
    assert load_yaml(f"reid_classes: {text}").reid_classes == expected


def resolve_class_ids(requested_classes, class_names):
    resolver = ReidClassResolver(requested_classes).add_frame(np.array([0, 2]), class_names, lists_all_classes=True)
    return resolver.resolve_classes(uses_person_embedder=True).class_ids


@pytest.mark.parametrize(
    ("requested_classes", "class_names", "expected"),
    [
        (("CAR", 7), CLASS_NAMES, {2, 7}),
        (("person",), CLASS_NAMES, {0}),
        (("person",), {}, {0}),
        (("person",), {0: "car", 2: "truck"}, set()),
        (None, CLASS_NAMES, {0}),
    ],
)
def test_reid_class_names_resolve_to_class_ids(requested_classes, class_names, expected):
    assert resolve_class_ids(requested_classes, class_names) == expected


def test_reid_class_names_accumulate_over_frames():
    resolver = ReidClassResolver(("car", "truck"))
    for class_names in ({2: "car"}, {}, {7: "truck"}):
        resolver = resolver.add_frame(np.array([2]), class_names, lists_all_classes=False)
    assert resolver.resolve_classes(uses_person_embedder=True).class_ids == {2, 7}


def test_reid_class_name_is_rejected_when_detections_have_no_names():
    with pytest.raises(RtlError, match=r"'car'.*no class names"):
        resolve_class_ids(("car",), {})


def test_misspelled_reid_class_name_is_logged_with_suggestion(caplog):
    resolve_class_ids(("truk",), CLASS_NAMES)
    assert "did you mean 'truck'" in caplog.text


@pytest.mark.parametrize(("reid_classes", "expected_ids"), [("car", [1, 2, 3, 4]), ("truck", [2, 3, 4, 5])])
def test_only_named_class_is_reidentified_at_another_position(reid_classes, expected_ids):
    rng = np.random.default_rng(0)
    embeddings = rng.normal(size=(4, 32))
    tracker = VideoTracker(10, None, TrackSettings(reid_classes=reid_classes))
    for number in range(1, 101):
        visible = [1, 2, 3] if 20 <= number < 80 else [0, 1, 2, 3]
        left_edges = np.array([0 if number < 20 else 1300, 300, 600, 900])[visible] + 2 * number
        detections = [[left, 100, left + 48, 220, 0.9, 2] for left in left_edges]
        features = embeddings[visible] + rng.normal(0, 0.3, (len(visible), 32))
        tracks = tracker.update(number, None, detections, features=features, names=CLASS_NAMES)
    assert tracks.ids.tolist() == expected_ids


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("memroy: 3", "did you mean 'memory'"),
        ("memory: long", "'long'"),
        ("method: paper\nwindow: 2.5", "window is 2.5.*integer"),
        ("window: 5", "window is a setting of `method: paper`"),
        ("method: paper\nmemory: 5", "memory is a setting of `method: default`"),
        ("memory: true", "number"),
        ("min_score: 60", "less than or equal to 1"),
        ("method: papre", "did you mean 'paper'"),
        ("- 1", "key: value"),
        ("1: 2", "unknown setting '1'"),
        ("a: [", "YAML"),
        ("ignore: [[0, 0, 0.5, 1]]", r"ignore.*0\.\.1.*pixels"),
        ("ignore: [[[0, 0], [1, 0], [0.5, 0.5]]]", r"ignore.*0\.\.1.*pixels"),
        ("ignore: [[300, 300, 50, 50]]", "not a corner and a size"),
        ("ignore: [[[0, 0], [90, 0]]]", "at least 3"),
    ],
)
def test_invalid_file_error_names_file_and_cause(load_yaml, text, message):
    with pytest.raises(RtlError, match=f"settings.yaml.*{message}"):
        load_yaml(text)


def test_replace_validates_new_value():
    with pytest.raises(RtlError, match="memory is -1"):
        replace(TrackSettings(), memory=-1)


def test_tracker_rejects_paper_method():
    with pytest.raises(RtlError, match="needs VideoTracker"):
        Tracker(embedder=None, method="paper")


def test_config_field_names_are_unique_across_sections():
    names = [field.name for section in vars(TrackerConfig()).values() for field in fields(section)]
    assert len(names) == len(set(names))


def test_replace_fields_changes_only_named_field():
    expected = TrackerConfig(reid=ReidConfig(id_assignment_timeout=0))
    assert TrackerConfig().replace_fields(id_assignment_timeout=0) == expected


def test_replace_fields_suggests_nearest_name():
    with pytest.raises(RtlError, match="did you mean 'gate_radius'"):
        TrackerConfig().replace_fields(gate_radios=1)


def test_each_former_threshold_migrates_to_its_own_field():
    thresholds = {name: object() for name in CONFIG_FIELD_NAMES}
    values = [value for section in vars(migrate_thresholds(thresholds)).values() for value in vars(section).values()]
    assert set(thresholds.values()) <= set(values)
