# The tracker of "Residual Transfer Learning for Multiple Object Tracking" (AVSS 2018), section 4.
# It works in windows: an id is final at most two windows after its frame.
method: paper
window: 50           # Frames between linking rounds. Each round covers the last two windows.
feature_frames: 50   # A tracklet's feature is the mean over this many of its latest frames.
feature_step: 1      # A tracklet is embedded once in this many frames. A larger step is faster.
max_distance: 0.8    # The largest Euclidean distance between the unit features of two linked tracklets.
min_score: 0.5       # Detections with a lower score, as a probability, are dropped.
