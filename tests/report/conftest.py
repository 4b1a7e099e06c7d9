"""Synthetic tracks and frames for the report tests."""

import numpy as np
import pytest

from rtl_plugin.core.tracks import TrackTable
from rtl_plugin.io.frames import Frame
from rtl_plugin.io.mot import Labels
from rtl_plugin.report.frame_result import replay_tracks
from rtl_plugin.report.section import ReportSection
from rtl_plugin.report.track_timelines import TimelineCollector


@pytest.fixture
def make_tracks():
    """`make_tracks(track_ids)` returns a box that moves right, with one id for each frame; 0 for no box."""

    def make_tracks(track_ids):
        frames = np.flatnonzero(track_ids) + 1
        boxes = np.array([10.0, 30, 40, 110]) + frames[:, None] * [4, 0, 4, 0]
        return TrackTable(frames, np.array(track_ids)[frames - 1], boxes, np.ones(len(frames)), frames * 0)

    return make_tracks


@pytest.fixture
def make_frame_results():
    """`make_frame_results(tracks, gray_step)` replays 20 frames at 10 per second. Frame n is gray `gray_step * n`."""

    def make_frame_results(tracks, gray_step=10):
        images = (np.full((120, 160, 3), gray_step * number, np.uint8) for number in range(1, 21))
        frames = (Frame(index + 1, index / 10, image.copy) for index, image in enumerate(images))
        return replay_tracks(frames, tracks, {})

    return make_frame_results


@pytest.fixture
def build_section(make_frame_results):
    """`build_section(tracks, ground_truth)` returns the data of a section named `walk`. Both are `TrackTable`s."""

    def build_section(tracks, ground_truth=None):
        section = ReportSection(has_images=True)
        collector = TimelineCollector(2, has_images=True)
        if ground_truth is not None:
            ones = np.ones(len(ground_truth), int)
            labels = Labels(ground_truth.frames, ground_truth.ids, ground_truth.boxes, ones > 0, ones, ones)
            section.score_tracks("walk", tracks, {}, labels)
        for result in make_frame_results(tracks):
            section.add_frame(result)
            for timeline in collector.add_frame(result):
                section.add_timeline(timeline)
        details = {"name": "walk", "video_name": None, "is_complete": True, "is_blurred": False, "provenance": ""}
        return section.export_data() | details

    return build_section
