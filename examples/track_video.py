"""Track a video offline: python examples/track_video.py clip.mp4 [detector]"""

import sys

import rtl_plugin

detector = sys.argv[2] if len(sys.argv) > 2 else None  # None selects the default detector.
summary = rtl_plugin.track(sys.argv[1], out="runs/video", detector=detector, offline=True)
print(summary)  # Includes the location of the tracks, the annotated video and the report.
