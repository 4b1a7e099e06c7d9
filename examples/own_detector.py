"""Run the tracker in your own loop, with supervision for reading, drawing and writing.

python examples/own_detector.py clip.mp4 tracked.mp4 [detector]
"""

import sys

import supervision as sv

import rtl_plugin
from rtl_plugin.detectors import load_detector

input_path, output_path = sys.argv[1:3]
detector = load_detector(sys.argv[3] if len(sys.argv) > 3 else None)


def detect_objects(frame):
    """Call your detector here, as in `sv.Detections.from_ultralytics(yolo(frame)[0])`. Keep its low-score boxes."""
    output = detector(frame)
    return sv.Detections(output.boxes, confidence=output.scores, class_id=output.classes)


video_info = sv.VideoInfo.from_video_path(input_path)
tracker = rtl_plugin.Tracker(fps=video_info.fps)
annotators = [sv.BoxAnnotator(color_lookup=sv.ColorLookup.TRACK), sv.TraceAnnotator(color_lookup=sv.ColorLookup.TRACK)]
track_ids = set()

with sv.VideoSink(output_path, video_info) as sink:
    for frame in sv.get_video_frames_generator(input_path):
        # Returns your detections with their masks and data. `tracker.tracks` also has the occluded tracks.
        tracked_detections = tracker.update_with_detections(detect_objects(frame), frame)
        for annotator in annotators:
            frame = annotator.annotate(frame, tracked_detections)
        sink.write_frame(frame)
        track_ids.update(tracked_detections.tracker_id.tolist())

print(f"{len(track_ids)} people; see {output_path}")
