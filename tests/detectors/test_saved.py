import numpy as np
import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.detectors import Detector
from rtl_plugin.detectors.saved import FileDetections, SavedDetections
from rtl_plugin.io.frames import Frame


def test_saved_detections_are_read_without_detector_or_image(tmp_path, red_frame):
    detector = Detector(lambda _: [[1, 2, 3, 4, 0.5, 0]], {0: "person"})
    writer = SavedDetections(lambda: detector, tmp_path)
    writer(Frame(7, 0.0, lambda: red_frame))
    writer.close()

    reader = SavedDetections(lambda: pytest.fail("the detector was loaded"), tmp_path)
    np.testing.assert_array_equal(reader(Frame(7, 0.0, lambda: None)).boxes, [[1, 2, 3, 4]])
    assert reader.names == {0: "person"}
    assert reader(Frame(8, 0.1, lambda: None)) is None


def test_file_with_frames_past_end_of_video_is_rejected(tmp_path):
    path = tmp_path / "det.txt"
    path.write_text("9,-1,10,10,20,40,0.9\n")
    detections = FileDetections(path, None, None)
    detections.check_length(9)
    with pytest.raises(InputError, match="frame 9 is past the end of the video, which has 8 frames"):
        detections.check_length(8)


@pytest.mark.parametrize(("classes", "expected_names"), [(None, ["car", "person"]), (["car"], ["car"])])
def test_file_classes_are_selected_by_name(tmp_path, classes, expected_names):
    path = tmp_path / "det.csv"
    path.write_text("frame,x1,y1,x2,y2,score,class\n1,10,10,30,50,0.9,person\n1,40,10,90,50,0.8,car\n")
    file_detections = FileDetections(path, classes, None)
    class_ids = file_detections(Frame(1, 0.0, lambda: None)).classes
    assert sorted(file_detections.names[class_id] for class_id in class_ids) == expected_names
