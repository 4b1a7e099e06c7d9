"""Count the people who cross a line, with supervision.

    python examples/count_crossings.py clip.mp4 --line 960 0 960 1080

The bottom center of a box decides its side. Left and right are relative to the direction from (X1, Y1) to (X2, Y2).
"""

import argparse

import supervision as sv

import rtl_plugin
from rtl_plugin.detectors import load_detector

MIN_CROSSING_SECONDS = 0.3  # A shorter stay on the other side is jitter.

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("video")
parser.add_argument("--line", type=int, nargs=4, required=True, metavar=("X1", "Y1", "X2", "Y2"))
parser.add_argument("--detector", help="as in rtl track")
args = parser.parse_args()

fps = sv.VideoInfo.from_video_path(args.video).fps
detector = load_detector(args.detector)
tracker = rtl_plugin.Tracker(fps=fps)
line = sv.LineZone(
    sv.Point(*args.line[:2]),
    sv.Point(*args.line[2:]),
    triggering_anchors=[sv.Position.BOTTOM_CENTER],
    minimum_crossing_threshold=max(round(MIN_CROSSING_SECONDS * fps), 1),
    max_absent_frames=round(tracker.settings.memory * fps),  # A track that crosses while occluded keeps its id.
)

for frame_index, frame in enumerate(sv.get_video_frames_generator(args.video)):
    output = detector(frame)
    detections = sv.Detections(output.boxes, confidence=output.scores, class_id=output.classes)
    tracked_detections = tracker.update_with_detections(detections, frame)
    for side, has_crossed in zip(("left", "right"), line.trigger(tracked_detections), strict=True):
        for track_id in tracked_detections.tracker_id[has_crossed]:
            print(f"{frame_index / fps:.1f} s: {track_id} crossed to the {side}")

print(f"{line.in_count} to the left, {line.out_count} to the right")
