import base64
import csv
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest

import rtl_plugin
from rtl_plugin.report.page import filter_unblurred_images, truncate_section, write_report


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements = []
        self.text = ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def get_image_frame_numbers(self, alt):
        """Return the frame number, from its gray level, of each image with this `alt` text."""
        urls = [attributes["src"] for tag, attributes in self.elements if tag == "img" and attributes["alt"] == alt]
        images = [cv2.imdecode(np.frombuffer(base64.b64decode(url.split(",")[1]), np.uint8), 0) for url in urls]
        return [round(image[len(image) // 2, image.shape[1] // 2] / 10) for image in images]


@pytest.fixture
def report_path(tmp_path):
    return tmp_path / "report.html"


def test_switch_is_shown_with_images_from_before_and_after(report_path, build_section, make_tracks):
    pytest.importorskip("trackeval")
    section = build_section(make_tracks([1] * 8 + [0] * 4 + [2] * 8), make_tracks([7] * 20))
    scores = write_report(report_path, [section], [])
    page = ParsedPage(report_path)
    assert scores.pooled["IDSw"] == 1
    assert scores.pooled["FN"] == 4
    assert f"{scores.pooled['HOTA']:.2f}" in page.text
    assert "Person 7 at 0:01.2" in page.text
    assert page.get_image_frame_numbers("Before the switch") == [8]
    assert page.get_image_frame_numbers("After the switch") == [13]
    assert max(page.get_image_frame_numbers("Track 1")) <= 8
    assert min(page.get_image_frame_numbers("Track 2")) >= 13
    links = [attributes[key] for _, attributes in page.elements for key in ("src", "href") if key in attributes]
    assert all(link.startswith(("data:", "#")) for link in links)
    assert {link[1:] for link in links if link[0] == "#"} <= {attributes.get("id") for _, attributes in page.elements}


def test_transfer_without_switch_is_shown(report_path, build_section, make_tracks):
    pytest.importorskip("trackeval")
    pytest.importorskip("motmetrics")
    section = build_section(make_tracks([1] * 20), make_tracks([7] * 8 + [0] * 4 + [9] * 8))
    write_report(report_path, [section], [])
    page = ParsedPage(report_path)
    assert "Identity switches (0)" in page.text
    assert "Identity transfers (1)" in page.text
    assert "From person 7 to 9 at 0:01.2" in page.text
    assert page.get_image_frame_numbers("Before the transfer") == [8]
    assert page.get_image_frame_numbers("After the transfer") == [13]


def test_page_of_many_sources_shows_longest_tracks(report_path, build_section, make_tracks):
    section = truncate_section(build_section(make_tracks([1, 2, 2, 3, 4, 4, 4, 5, 5] + [0] * 11)), source_count=1000)
    assert [track["id"] for track in section["tracks"]] == [4, 2, 5]
    write_report(report_path, [section], [])
    assert "The 3 longest are shown" in ParsedPage(report_path).text


def test_filter_removes_images_only_from_named_unblurred_sections(report_path, build_section, make_tracks):
    section = build_section(make_tracks([1] * 20))
    variants = [{"name": "a", "is_blurred": True}, {"name": "<b>\udce9"}, {"name": "c"}]
    write_report(report_path, [section | variant for variant in variants], [])
    page = filter_unblurred_images(report_path.read_bytes(), ["a", "<b>\udce9"])
    assert [b"<img" in part for part in page.split(b"<section")[1:]] == [True, False, True]


@pytest.mark.parametrize("name", ['=1+1 <script>alert("x")<script>', "@SUM(A1), {{ 7 }} é #?.v2"])
def test_names_are_escaped_in_page_and_csv(clip, tmp_path, report_path, name):
    def detect_objects(frame):
        return [[9, 9, 50, 99, 1, 0], [99, 9, 150, 99, 1, 1]]

    detect_objects.names = {0: name, 1: "car"}
    (tmp_path / "videos").mkdir()
    video = clip.rename(tmp_path / "videos" / f"{name}.mp4")
    rtl_plugin.track(video, tmp_path, detector=detect_objects, classes="all", duration=0.3)
    page = ParsedPage(report_path)
    assert page.text.count(name) == 3
    assert "script" not in {tag for tag, _ in page.elements}
    with (tmp_path / f"{name}.csv").open(encoding="utf-8-sig") as file:
        cells = {(row["source"], row["class"]) for row in csv.DictReader(file)}
    assert cells == {(f"'{name}", f"'{name}"), (f"'{name}", "car")}


def test_page_matches_switch_count_and_names_models(run_rtl, make_real_sequence, tmp_path, report_path):
    pytest.importorskip("trackeval")
    flags = ("--embedder", "none", "--report", "--config", "paper", "--out", tmp_path)
    header, values, *_ = run_rtl("track", make_real_sequence("MOT17-05", "DPM", 40), *flags)[1].splitlines()
    switch_count = int(dict(zip(header.split(), values.split(), strict=True))["IDSw"])
    text = ParsedPage(report_path).text
    assert switch_count > 0
    assert f"Identity switches ({switch_count})" in text
    assert "Detections from det.txt. Tracked by the paper's tracker, with motion only." in text
