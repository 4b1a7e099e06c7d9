"""The loop that a user would write without `rtl track`: python -m benchmarks.speed.reference_loop VIDEO OUT.mp4

It runs the same detector on every frame, with roboflow trackers' BoT-SORT and supervision's annotators.
"""

import sys

import supervision as sv
from trackers import BoTSORTTracker

from rtl_plugin.detectors import load_detector

video_path, output_path = sys.argv[1:]
video_info = sv.VideoInfo.from_video_path(video_path)
detector = load_detector("yolox-nano")
tracker = BoTSORTTracker(frame_rate=video_info.fps)
annotators = [sv.BoxAnnotator(), sv.LabelAnnotator(), sv.TraceAnnotator()]
with sv.VideoSink(output_path, video_info) as sink:
    for frame in sv.get_video_frames_generator(video_path):
        output = detector(frame)
        tracks = tracker.update(sv.Detections(output.boxes, confidence=output.scores, class_id=output.classes), frame)
        if tracks.tracker_id is not None:
            for annotator in annotators:
                frame = annotator.annotate(frame, tracks[tracks.tracker_id >= 0])
        sink.write_frame(frame)
