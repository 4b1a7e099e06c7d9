# The settings of the default tracker, at their default values. Copy this file to change them.
method: default
memory: 10              # Seconds for which an undetected object can get its id back.
camera_motion: true     # false saves a little time on a fixed camera, and disables scene cut detection.
embed_all: false        # true embeds every detection, not only those with an uncertain match.
min_score: 0            # Detections with a lower score, as a probability, are dropped.
ignore: []              # Drops detections centered in these regions, in pixels: [x1, y1, x2, y2] or [[x, y], ...].
strict_classes: false   # true never matches a detection to a track of another class.
reid_classes: null      # Ids or names of the classes that appearance alone can re-identify. The default is people.
model: null             # permissive, or the path of a file from `rtl fit`, relative to this file.
