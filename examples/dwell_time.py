"""Measure how long each person stays in a zone, with supervision.

    python examples/dwell_time.py clip.mp4 --zone 600,600 1300,600 1300,1000 600,1000

A track is in the zone while the bottom center of its box is. An occlusion counts if it starts and ends in the zone.
"""

import argparse
from collections import defaultdict

import numpy as np
import supervision as sv

import rtl_plugin
from rtl_plugin.detectors import load_detector

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("video")
parser.add_argument("--zone", nargs="+", required=True, metavar="X,Y", help="the vertices of a polygon")
parser.add_argument("--detector", help="as in rtl track")
args = parser.parse_args()

fps = sv.VideoInfo.from_video_path(args.video).fps
detector = load_detector(args.detector)
tracker = rtl_plugin.Tracker(fps=fps)
zone = sv.PolygonZone(np.array([vertex.split(",") for vertex in args.zone], int))
dwell_seconds = defaultdict(float)  # By track id.
last_inside_times = {}  # By track id, for the tracks whose latest detection is in the zone.


def finish_track(track_id):
    """Print the dwell time of `track_id`, if it entered the zone, and release its state."""
    last_inside_times.pop(track_id, None)
    if track_id in dwell_seconds:
        print(f"{track_id} stayed for {dwell_seconds.pop(track_id):.1f} s")


for frame_index, frame in enumerate(sv.get_video_frames_generator(args.video)):
    timestamp = frame_index / fps
    output = detector(frame)
    detections = sv.Detections(output.boxes, confidence=output.scores, class_id=output.classes)
    tracked_detections = tracker.update_with_detections(detections, frame)
    track_ids = tracked_detections.tracker_id.tolist()
    for track_id, is_inside in zip(track_ids, zone.trigger(tracked_detections), strict=True):
        if is_inside:
            dwell_seconds[track_id] += timestamp - last_inside_times.get(track_id, timestamp)
            last_inside_times[track_id] = timestamp
        else:
            last_inside_times.pop(track_id, None)
    for track_id in tracker.tracks.ended.tolist():  # These ids are never reported again.
        finish_track(track_id)

for track_id in sorted(dwell_seconds):
    finish_track(track_id)
