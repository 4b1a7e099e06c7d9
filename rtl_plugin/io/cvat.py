"""Writes a result as the zip that CVAT imports as "MOT 1.1"."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from ..core.classes import vote_track_classes
from ..core.errors import InputError
from ..core.files import write_atomically
from ..core.tracks import TrackTable
from .mot import Labels, write_labels


class UnnamedClassError(InputError):
    """A class of the tracks has no name."""


def write_cvat(path: str | Path, tracks: TrackTable, class_names: Mapping[int, str] | None = None) -> list[str]:
    """Atomically write a zip with `gt/gt.txt` and `gt/labels.txt`. Each track has its most frequent class.

    Args:
        path: The output file.
        tracks: The tracks to export.
        class_names: The name of each class id. Classes with the same name become one label. Without names, tracks of
            a single class are named "person".

    Returns:
        The label names that the CVAT task must define.

    Raises:
        UnnamedClassError: A class has no name.
    """
    tracks = tracks.sort_rows()
    class_ids = np.unique(tracks.classes).tolist()
    names = dict(class_names or ({class_ids[0]: "person"} if len(class_ids) == 1 else {}))
    if unnamed_ids := [str(class_id) for class_id in class_ids if not names.get(class_id, "").strip()]:
        raise UnnamedClassError(f"CVAT needs a name for each class, and there is none for {', '.join(unnamed_ids)}")
    row_names = [" ".join(names[class_id].split()) for class_id in tracks.classes.tolist()]
    # Without the vote, CVAT would use the class of each track's first box.
    name_by_track = vote_track_classes(zip(tracks.ids.tolist(), row_names, strict=True))
    label_names = sorted(set(name_by_track.values()))
    classes = np.array([label_names.index(name_by_track[track_id]) + 1 for track_id in tracks.ids.tolist()], int)
    ids = tracks.ids + 1 - tracks.ids.min(initial=1)  # CVAT imports id 0 as separate boxes, not as a track.
    labels = Labels(tracks.frames, ids, tracks.boxes, np.ones(len(ids), bool), classes, np.ones(len(ids)))
    with (
        TemporaryDirectory() as temporary_directory,
        write_atomically(path) as temporary_path,
        ZipFile(temporary_path, "w", ZIP_DEFLATED) as archive,
    ):
        labels_path = Path(temporary_directory, "gt.txt")
        write_labels(labels_path, labels)
        archive.write(labels_path, "gt/gt.txt")
        archive.writestr("gt/labels.txt", "".join(f"{name}\n" for name in label_names))
    return label_names
