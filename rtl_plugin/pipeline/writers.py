"""Implementations of `FrameWriter`. Each writes a frame result immediately, in memory that does not grow with time."""

import errno
import json
import sys
from collections.abc import Iterable
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from ..core.files import DurableFile, acquire_file_lock
from ..io.csv_file import (
    BOX_COLUMNS,
    TRACK_COLUMNS,
    escape_formula,
    format_box_rows,
    format_csv_header,
    format_csv_rows,
)
from ..io.embeddings import EmbeddingFile
from ..io.frames import Source
from ..io.mot import format_result_rows
from ..report.drawing import FrameAnnotator
from ..report.frame_result import FrameResult, FrameWriter
from ..report.preview import PreviewWindow
from ..report.section import ReportSection
from ..report.track_timelines import TimelineCollector, TrackTimeline
from .progress import StopRequestedError

_CLOSED_OUTPUT_ERRNOS = (errno.EPIPE, errno.EINVAL, errno.EIO)  # A pipe, a pipe on Windows, a terminal.


class WriterGroup:
    """Passes each result to several writers.

    Args:
        writers: Iterated at the first result, so a generator creates no file for a source that has no frame.
    """

    def __init__(self, writers: Iterable[FrameWriter]) -> None:
        self._unopened_writers = writers
        self._writers: list[FrameWriter] | None = None
        self._exit_stack = ExitStack()

    def write(self, result: FrameResult) -> None:
        if self._writers is None:
            self._writers = [self._exit_stack.enter_context(closing(writer)) for writer in self._unopened_writers]
        for writer in self._writers:
            writer.write(result)

    def close(self) -> None:
        self._exit_stack.close()


class MotWriter:
    """Writes MOT text."""

    def __init__(self, path: Path) -> None:
        self._file = DurableFile(path)

    def write(self, result: FrameResult) -> None:
        self._file.append(format_result_rows(result.tracks))

    def close(self) -> None:
        self._file.close()


class BoxCsvWriter:
    """Writes the CSV file that has one row for each box."""

    def __init__(self, path: Path, source_name: str) -> None:
        self._source_name = source_name
        self._file = _create_csv_file(path, BOX_COLUMNS)

    def write(self, result: FrameResult) -> None:
        times = np.full(len(result.tracks), result.frame.time)
        self._file.append(format_box_rows(self._source_name, result.tracks, times, result.class_names))

    def close(self) -> None:
        self._file.close()


class TrackCsvWriter:
    """Writes a track's CSV row and best thumbnail when the track ends, and builds the report section.

    Args:
        path: The CSV file.
        source_name: The value of the `source` column.
        expected_duration: The length of the source in seconds, or 0 if it is unknown.
        thumbnail_directory: Created for the thumbnails; None for no thumbnails.
        section: Receives each frame and each timeline; None for no report.
    """

    def __init__(
        self,
        path: Path,
        source_name: str,
        expected_duration: float,
        thumbnail_directory: Path | None,
        section: ReportSection | None,
    ) -> None:
        self._source_name = source_name
        self._thumbnail_directory = thumbnail_directory
        self._section = section
        self._collector = TimelineCollector(expected_duration, has_images=thumbnail_directory is not None)
        if thumbnail_directory:
            thumbnail_directory.mkdir()
        self._file = _create_csv_file(path, TRACK_COLUMNS)

    def write(self, result: FrameResult) -> None:
        if self._section:
            self._section.add_frame(result)
        for timeline in self._collector.add_frame(result):
            self._write_timeline(timeline)

    def close(self) -> None:
        with closing(self._file):
            for timeline in self._collector.pop_remaining():
                self._write_timeline(timeline)

    def _write_timeline(self, timeline: TrackTimeline) -> None:
        thumbnail_name = ""
        if self._thumbnail_directory and (thumbnail := timeline.best_thumbnail):
            thumbnail_name = f"{timeline.track_id}.jpg"
            (self._thumbnail_directory / thumbnail_name).write_bytes(thumbnail.jpeg)
        row = (
            escape_formula(self._source_name),
            timeline.track_id,
            escape_formula(timeline.class_name),
            timeline.first_frame,
            timeline.last_frame,
            round(timeline.first_time, 4),
            round(timeline.last_time, 4),
            timeline.frame_count,
            thumbnail_name,
        )
        self._file.append(format_csv_rows([row]))
        if self._section:
            self._section.add_timeline(timeline)


class EmbeddingWriter:
    """Appends the mean embedding of each online track to `file` when the track ends."""

    def __init__(self, file: EmbeddingFile) -> None:
        self._file = file
        self._embeddings: dict[int, np.ndarray] = {}

    def write(self, result: FrameResult) -> None:
        tracks = result.online_tracks
        assert tracks is not None
        self._embeddings.update(zip(tracks.ids.tolist(), tracks.embeddings, strict=True))
        ended_ids = [track_id for track_id in result.ended_ids if track_id in self._embeddings]
        self._file.append({track_id: self._embeddings.pop(track_id) for track_id in ended_ids})

    def close(self) -> None:
        with closing(self._file):
            self._file.append(self._embeddings)


class Mp4Writer:
    """Writes the frames of `source` to `path`: annotated by `annotator`, or without one as they were read."""

    def __init__(self, path: Path, source: Source, annotator: FrameAnnotator | None = None) -> None:
        from ..io.video_writer import write_video  # PyAV is imported only for videos.

        self._annotator = annotator
        self._exit_stack = ExitStack()
        video = write_video(path, source.fps, fast_encoding=annotator is not None, write_index=not source.is_live)
        self._add_image = self._exit_stack.enter_context(video)

    def write(self, result: FrameResult) -> None:
        image = self._annotator.draw_tracks(result) if self._annotator else result.frame.load_image()
        if image is not None:
            self._add_image(image, result.frame.time)

    def close(self) -> None:
        self._exit_stack.close()


class PreviewWriter:
    """Shows annotated frames in a window. `write` raises `StopRequestedError` when the user closes it."""

    def __init__(self, title: str, annotator: FrameAnnotator) -> None:
        self._window = PreviewWindow(title)
        self._annotator = annotator

    def write(self, result: FrameResult) -> None:
        image = self._annotator.draw_tracks(result)
        if image is not None and not self._window.show_image(image):
            raise StopRequestedError

    def close(self) -> None:
        self._window.close()


class JsonLinesWriter:
    """Prints one JSON line for each frame. `write` raises `StopRequestedError` when standard output is closed.

    Args:
        source_name: The value of the `source` field.
        lock_path: A lock file that prevents the lines of several workers from interleaving.
    """

    def __init__(self, source_name: str, lock_path: Path) -> None:
        self._source_name = source_name
        self._lock_path = lock_path

    def write(self, result: FrameResult) -> None:
        line = json.dumps({"source": self._source_name, **_describe_frame(result)}, separators=(",", ":"))
        try:
            with acquire_file_lock(self._lock_path, timeout=-1):
                sys.stdout.write(line + "\n")
                sys.stdout.flush()
        except OSError as error:
            if error.errno in _CLOSED_OUTPUT_ERRNOS:
                raise StopRequestedError from None
            raise

    def close(self) -> None:
        pass


def _create_csv_file(path: Path, columns: tuple[str, ...]) -> DurableFile:
    with ExitStack() as stack:
        file = stack.enter_context(closing(DurableFile(path)))
        file.append(format_csv_header(columns))
        stack.pop_all()
    return file


def _describe_frame(result: FrameResult) -> dict[str, object]:
    tracks = result.online_tracks
    assert tracks is not None
    fields: dict[str, object] = {"frame": result.frame.number, "time": round(result.frame.time, 4)}
    if result.wall_time is not None:
        fields["wall_time"] = datetime.fromtimestamp(result.wall_time, UTC).isoformat(timespec="milliseconds")
    columns = {
        "id": tracks.ids.tolist(),
        "class": [result.get_class_name(class_id) for class_id in tracks.classes.tolist()],
        "box": tracks.boxes.astype(float).round(2).tolist(),
        "score": tracks.scores.astype(float).round(4).tolist(),
        "predicted": tracks.predicted.tolist(),
        "age": tracks.ages.astype(float).round(4).tolist(),
        "velocity": tracks.velocities.astype(float).round(2).tolist(),
    }
    fields["tracks"] = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return fields | {event: getattr(tracks, event).tolist() for event in ("started", "lost", "returned", "ended")}
