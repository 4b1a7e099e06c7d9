"""Which classes may be re-identified anywhere in the frame, by appearance alone."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ..core.boxes import compute_heights, compute_widths
from ..core.classes import PERSON_CLASS_NAMES, PersonClasses
from ..core.errors import InputError, format_suggestion
from .tracker_config import ReidConfig

_PERSON_NAME = PERSON_CLASS_NAMES[0]
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReidClasses:
    """The objects that the embedder was trained for.

    Attributes:
        class_ids: Their class ids.
        requires_upright_box: Whether a box must also have the aspect ratio of a standing person.
    """

    class_ids: frozenset[int]
    requires_upright_box: bool

    def is_eligible(self, classes: np.ndarray, boxes: np.ndarray, config: ReidConfig) -> np.ndarray:
        """Return an (N,) mask of the tracks, given by (N,) `classes` and (N, 4) `boxes`, that are such objects."""
        mask = np.array([class_id in self.class_ids for class_id in classes.tolist()], bool)
        if self.requires_upright_box:
            mask &= compute_heights(boxes) > config.min_person_aspect_ratio * compute_widths(boxes)
        return mask


@dataclass(frozen=True)
class ReidClassResolver:
    """Resolves the `reid_classes` setting to class ids, from the class names that the detector has reported so far.

    Attributes:
        requested_classes: The setting: class ids and class names, or None for the default.
        person_classes: The detector's classes that are people.
        named_ids: The ids of the requested names. None until the detector reports any name.
    """

    requested_classes: tuple[int | str, ...] | None
    person_classes: PersonClasses = field(default_factory=PersonClasses)
    named_ids: frozenset[int] | None = None

    @property
    def requested_names(self) -> set[str]:
        return {_normalize_name(entry) for entry in self.requested_classes or () if isinstance(entry, str)}

    def add_frame(
        self, class_ids: np.ndarray, class_names: Mapping[int, str], lists_all_classes: bool
    ) -> ReidClassResolver:
        """Return the resolver after one frame.

        Args:
            class_ids: (N,) class ids of the frame's detections.
            class_names: The detector's names by class id, if it has any.
            lists_all_classes: Whether `class_names` covers classes outside this frame, so that a misspelling shows.

        Raises:
            InputError: A requested name cannot be resolved, because the detections have no class names.
        """
        resolver = ReidClassResolver(
            self.requested_classes, self.person_classes.update(class_ids, class_names), self.named_ids
        )
        if not (requested_names := self.requested_names):
            return resolver
        if not class_names:
            if self.named_ids is None and len(class_ids) and (unresolved := requested_names - {_PERSON_NAME}):
                raise InputError(
                    f"reid_classes has the name {min(unresolved)!r}, but the detections have no class names: "
                    "use class ids"
                )
            return resolver
        names_by_id = {class_id: _normalize_name(name) for class_id, name in class_names.items()}
        if lists_all_classes and self.named_ids is None:
            for name in sorted(requested_names - {_PERSON_NAME, *names_by_id.values()}):
                suggestion = format_suggestion(name, names_by_id.values())
                logger.warning("reid_classes has the name %r, which is no class of the detector: %s", name, suggestion)
        named_ids = frozenset(class_id for class_id, name in names_by_id.items() if name in requested_names)
        return replace(resolver, named_ids=named_ids.union(self.named_ids or ()))

    def resolve_classes(self, uses_person_embedder: bool) -> ReidClasses | None:
        """Return the requested classes. The default is people if `uses_person_embedder`, and otherwise None (all)."""
        if self.requested_classes is None:
            return ReidClasses(self.person_classes.class_ids, True) if uses_person_embedder else None
        class_ids = {entry for entry in self.requested_classes if isinstance(entry, int)}.union(self.named_ids or ())
        if self.person_classes.named_ids is None and _PERSON_NAME in self.requested_names:
            class_ids |= self.person_classes.class_ids
        return ReidClasses(frozenset(class_ids), False)


def _normalize_name(name: str) -> str:
    name = name.strip().casefold()
    return _PERSON_NAME if name in PERSON_CLASS_NAMES else name
