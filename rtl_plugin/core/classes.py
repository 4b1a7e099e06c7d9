"""Object classes: which class ids are people, and the majority class of a track."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

PERSON_CLASS_NAMES = ("person", "pedestrian", "people", "human")  # Synonyms that datasets use for one class.
_ROLES = ("man", "woman", "boy", "girl", "child", "player", "goalkeeper", "referee", "dancer", "worker", "customer")
_PERSON_PATTERN = re.compile(rf"(.*[\W_])?({'|'.join(PERSON_CLASS_NAMES + _ROLES)}|persona|personne)s?", re.IGNORECASE)
_PLACEHOLDER_PATTERN = re.compile(r"(class|label|object|item)?[\W_]*\d*", re.IGNORECASE)


@dataclass(frozen=True)
class PersonClasses:
    """The class ids of a detector that are people, inferred from the frames seen so far.

    Attributes:
        named_ids: The ids whose names denote people. None while every name is missing or a placeholder (`class_3`).
        has_class_0: Whether a detection has had class id 0.
    """

    named_ids: frozenset[int] | None = None
    has_class_0: bool = False

    @property
    def class_ids(self) -> frozenset[int]:
        """`named_ids`. Without names: class 0, or class 1 for a detector that has never returned class 0."""
        return frozenset([0 if self.has_class_0 else 1]) if self.named_ids is None else self.named_ids

    def update(self, class_ids: np.ndarray, class_names: Mapping[int, str]) -> PersonClasses:
        """Return the state after a frame whose detections have the (N,) `class_ids` and these `class_names`."""
        named_ids = self.named_ids
        if (person_class_ids := _find_person_class_ids(tuple(class_names.items()))) is not None:
            named_ids = person_class_ids.union(named_ids or ())
        return PersonClasses(named_ids, self.has_class_0 or 0 in class_ids)


@lru_cache(64)
def _find_person_class_ids(class_names: tuple[tuple[int, str], ...]) -> frozenset[int] | None:
    if all(_PLACEHOLDER_PATTERN.fullmatch(name) for _, name in class_names):
        return None
    return frozenset(class_id for class_id, name in class_names if _PERSON_PATTERN.fullmatch(name))


def vote_track_classes[Class](votes: Iterable[tuple[int, Class]]) -> dict[int, Class]:
    """Return the most frequent class of each track id in the (track id, class) `votes`. The earliest wins a tie."""
    counts_by_track: dict[int, Counter[Class]] = defaultdict(Counter)
    for track_id, voted_class in votes:
        counts_by_track[track_id][voted_class] += 1
    return {track_id: counts.most_common(1)[0][0] for track_id, counts in counts_by_track.items()}
