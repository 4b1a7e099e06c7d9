import sys

import pytest

from rtl_plugin.report.section import CountChart


def test_spans_and_counts_show_gap(build_section, make_tracks):
    section = build_section(make_tracks([3] * 5 + [0] * 10 + [3] * 5))
    assert section["tracks"][0]["spans"] == [[0, 25], [75, 100]]
    assert [count for _, count in section["track_steps"]] == [1] * 5 + [0] * 10 + [1] * 5


def test_section_without_trackeval_has_tracks(build_section, make_tracks, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "trackeval", None)
    tracks = make_tracks([1] * 20)
    assert build_section(tracks, tracks)["tracks"]
    assert '".[eval]"' in caplog.text


def test_section_without_motmetrics_has_switches(build_section, make_tracks, monkeypatch, caplog):
    pytest.importorskip("trackeval")
    monkeypatch.setitem(sys.modules, "motmetrics", None)
    section = build_section(make_tracks([1] * 10 + [2] * 10), make_tracks([7] * 20))
    assert section["switches"]["count"] == 1
    assert "no identity transfers" in caplog.text


def test_long_chart_is_bounded_and_retains_peak():
    chart = CountChart()
    for time in range(1, 3001):
        chart.add_count(time, 9 if time == 1234 else 1)
    assert len(chart.steps) == 750
    assert [step for step in chart.steps if step[1] > 1] == [(1233, 9)]
