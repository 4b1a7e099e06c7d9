"""Maps the classes of a result to those of the labels. The two seldom number their classes alike."""

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from ..core.classes import PERSON_CLASS_NAMES, vote_track_classes
from ..core.tracks import TrackTable
from ..io.mot import Labels
from .rules import MIN_IOU, iterate_frame_ious

NO_CLASS = "(none)"  # A track that has no class and matches no label.
_EXCLUDED = ""  # A box whose class is not in the labels.
_MIN_VOTE_FRACTION = 0.1  # The fraction of a class's boxes that must support a mapping.


def normalize_class_name(name: str) -> str:
    """Return a key that is equal for spellings of one class name, and for the synonyms of "person"."""
    key = " ".join(name.casefold().replace("_", " ").split())
    return PERSON_CLASS_NAMES[0] if key in PERSON_CLASS_NAMES else key


def get_row_class_names(labels: Labels) -> np.ndarray:
    """Return the (N,) class name of each label. A class without a name has its id as text."""
    return np.array([labels.class_names.get(class_id, str(class_id)) for class_id in labels.classes.tolist()], object)


def map_classes(
    labels: Labels, label_classes: Collection[str], tracks: TrackTable, class_names: Mapping[int, str]
) -> tuple[np.ndarray, list[str]]:
    """Decide which label class each row of `tracks` is scored as.

    A class of the result is mapped by name, then by id, then by the labels that its boxes overlap. If no class can be
    mapped, each track takes the class of the labels that it overlaps most often.

    Args:
        labels: The labels of the sequence.
        label_classes: The names of the classes that can be scored.
        tracks: The result, with N rows.
        class_names: The name of each class id of `tracks`, where known.

    Returns:
        The (N,) class name of each row, and a sentence for each mapping that was inferred.
    """
    overlapped_classes = _find_overlapped_classes(labels, tracks)
    class_ids = np.unique(tracks.classes).tolist()
    if class_names or len(class_ids) > 1:
        names = {class_id: class_names[class_id] for class_id in class_ids if class_id in class_names}
        votes = {class_id: _count_votes(overlapped_classes[tracks.classes == class_id]) for class_id in class_ids}
        mapping = _map_by_name(names, label_classes, _count_votes(overlapped_classes))
        mapping |= _map_by_id(labels, label_classes, {key: votes[key] for key in class_ids if key not in names})
        mapped_classes = set(mapping.values())
        notes = []
        for class_id in sorted(set(class_ids) - mapping.keys()):
            name = names.get(class_id, str(class_id))
            majority_class, vote_count = next(iter(votes[class_id].most_common(1)), (_EXCLUDED, 0))
            min_vote_count = _MIN_VOTE_FRACTION * np.count_nonzero(tracks.classes == class_id)
            if majority_class not in mapped_classes and vote_count >= min_vote_count:
                mapping[class_id] = majority_class
                notes.append(
                    f"The result's class {name} is scored as class {majority_class}, whose labels its boxes are on."
                )
            elif name in label_classes:
                mapping[class_id] = name
            else:
                notes.append(f"The result's class {name} is not labelled, and is left out.")
        if mapping:
            return np.array([mapping.get(class_id, _EXCLUDED) for class_id in tracks.classes.tolist()], object), notes
    if len(label_classes) == 1 or not len(tracks):
        return np.full(len(tracks), next(iter(label_classes), NO_CLASS), object), []
    note = (
        "The result has no classes that fit the labels', so each track has the class of the labels that it is on most."
    )
    return _map_by_track(tracks, overlapped_classes), [note]


def _find_overlapped_classes(labels: Labels, tracks: TrackTable) -> np.ndarray:
    """Return the class of the label that each row of `tracks` overlaps most, or `NO_CLASS` below `MIN_IOU`."""
    labels = labels.select_scored()
    label_classes = get_row_class_names(labels)
    overlapped_classes = np.full(len(tracks), NO_CLASS, object)
    for label_rows, track_rows, ious in iterate_frame_ious(labels, tracks):
        if ious.size:
            is_matched = ious.max(axis=0) >= MIN_IOU
            overlapped_classes[track_rows[is_matched]] = label_classes[label_rows[ious.argmax(axis=0)[is_matched]]]
    return overlapped_classes


def _count_votes(overlapped_classes: np.ndarray) -> Counter[str]:
    return Counter(overlapped_classes[overlapped_classes != NO_CLASS].tolist())


def _map_by_name(names: Mapping[int, str], label_classes: Collection[str], votes: Counter[str]) -> dict[int, str]:
    """Among synonymous label classes, such as person and pedestrian, choose the one with the most votes."""
    class_by_key = {normalize_class_name(name): name for name in sorted(label_classes, key=lambda name: votes[name])}
    mapping = {
        class_id: name if votes[name] else class_by_key.get(normalize_class_name(name))
        for class_id, name in names.items()
    }
    return {class_id: name for class_id, name in mapping.items() if name}


def _map_by_id(
    labels: Labels, label_classes: Collection[str], votes_by_class: Mapping[int, Counter[str]]
) -> dict[int, str]:
    """Map a class to the label class with the same id, unless its boxes overlap other classes."""
    mapping = {}
    for class_id, votes in votes_by_class.items():
        name = labels.class_names.get(class_id, str(class_id))
        if name in label_classes and votes and votes[name] >= _MIN_VOTE_FRACTION * votes.total():
            mapping[class_id] = name
    return mapping


def _map_by_track(tracks: TrackTable, overlapped_classes: np.ndarray) -> np.ndarray:
    is_matched = overlapped_classes != NO_CLASS
    votes = zip(tracks.ids[is_matched].tolist(), overlapped_classes[is_matched].tolist(), strict=True)
    class_by_track = vote_track_classes(votes)
    return np.array([class_by_track.get(track_id, NO_CLASS) for track_id in tracks.ids.tolist()], object)
