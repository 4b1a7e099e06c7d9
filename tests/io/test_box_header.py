import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtl_plugin.core.errors import InputError
from rtl_plugin.io.mot import read_detections, read_labels, read_named_detections, read_results

READERS = [read_detections, read_labels, read_results]
EXPECTED_BOX = [99, 199, 139, 299]
BOX_LAYOUTS = [
    {"left": 100, "top": 200, "width": 40, "height": 100},
    {"x": 100, "y": 200, "w": 40, "h": 100},
    {"bbox_x": 100, "bbox_y": 200, "bbox_w": 40, "bbox_h": 100},
    {"X (px)": 100, "Y (px)": 200, "Width (px)": 40, "Height (px)": 100},
    {"x_center": 120, "y_center": 250, "width": 40, "height": 100},
    {"cx": 120, "cy": 250, "w": 40, "h": 100},
    {"xmin": 100, "ymin": 200, "xmax": 140, "ymax": 300},
    {"xmin": 100, "ymin": 200, "xmax": 140, "ymax": 300, "width": 1920, "height": 1080},
    {"left": 100, "top": 200, "right": 140, "bottom": 300, "x": 3.5, "y": 7.25},
    {"x1": 99, "y1": 199, "x2": 139, "y2": 299},
]


@pytest.fixture(scope="module")
def write_lines(tmp_path_factory):
    path = tmp_path_factory.mktemp("header") / "rows.txt"

    def write_file(*lines):
        path.write_text("\n".join(lines))
        return path

    return write_file


@pytest.mark.parametrize("read_table", READERS)
@pytest.mark.parametrize("layout", BOX_LAYOUTS, ids=",".join)
def test_box_is_read_by_column_names(write_lines, read_table, layout):
    path = write_lines(",".join(["frame", "id", *layout]), ",".join(map(str, [3, 7, *layout.values()])))
    assert read_table(path).boxes.tolist() == [EXPECTED_BOX]


@given(data=st.data(), layout=st.sampled_from(BOX_LAYOUTS), delimiter=st.sampled_from(",;\t"))
def test_values_are_independent_of_column_order(write_lines, data, layout, delimiter):
    row = {"Frame": 3, "track_id": 7, "class": 2, "confidence": 0.25, "note": "by the door", **layout}
    names = data.draw(st.permutations(list(row)))
    path = write_lines(delimiter.join(names), delimiter.join(str(row[name]) for name in names))
    tracks = read_results(path)
    assert tracks.frames.tolist() == [3]
    assert tracks.ids.tolist() == [7]
    assert tracks.boxes.tolist() == [EXPECTED_BOX]
    assert tracks.scores.tolist() == [0.25]
    assert tracks.classes.tolist() == [2]


@pytest.mark.parametrize(
    "lines",
    [
        ("frame,id,x,y,w,h,class,confidence", "3,-1,100,200,40,100,2,0.25"),
        ("frame,x1,y1,x2,y2,score,class", "3,99,199,139,299,0.25,2"),
        ("# frame id cx cy w h cls conf", "3 -1 120 250 40 100 2 0.25"),
        ("# columns: frame, id, cx, cy, w, h, cls, conf", "# a comment", "3 -1 120 250 40 100 2 0.25"),
        (",frame,x,y,w,h,class,score", "0,3,100,200,40,100,2,0.25"),
        ("\tframe\tx\ty\tw\th\tclass\tscore", "0\t3\t100\t200\t40\t100\t2\t0.25"),
        ("frame,id,x,y,w,h,class,conf,x,y,z", "3,,100,200,40,100,2,0.25,-1,-1,-1"),
        ("frame,id,x,y,w,h,class,conf", "3,-1,100,200,40,100,2,0.25,-1,-1"),
    ],
    ids=["class first", "no id", "comment", "prefix", "index", "index and tabs", "world", "placeholders"],
)
def test_detection_score_and_class_are_read_by_name(write_lines, lines):
    detections = read_detections(write_lines(*lines))
    assert detections.boxes.tolist() == [EXPECTED_BOX]
    assert detections.scores.tolist() == [0.25]
    assert detections.classes.tolist() == [2]


def test_class_number_and_name_columns_are_paired(write_lines):
    path = write_lines("x_min,y_min,x_max,y_max,class_id,confidence,class_name,frame", "5,5,9,9,2,0.5,car,1")
    assert read_named_detections(path)[1] == {2: "car"}


@pytest.mark.parametrize(("name", "expected_flags"), [("flag", [True, False]), ("ignore", [False, True])])
def test_label_fields_are_read_by_name(write_lines, name, expected_flags):
    labels = read_labels(
        write_lines(f"id,frame,visibility,class,{name},x,y,w,h", "1,1,0.5,1,1,5,5,9,9", "2,1,0.25,7,0,5,5,9,9")
    )
    assert labels.flags.tolist() == expected_flags
    assert labels.classes.tolist() == [1, 7]
    assert labels.visibility.tolist() == [0.5, 0.25]


@pytest.mark.parametrize("header", ["frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z", "frame,id,x,y,w,h"])
def test_motchallenge_header_keeps_label_classes(write_lines, header):
    assert read_labels(write_lines(header, "1,1,5,5,9,9,0,7,1")).classes.tolist() == [7]


@pytest.mark.parametrize("read_table", READERS)
@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("a,b,c,d,e,f", "1,1,5,5,9,9", "has no frame column"),
        ("Bild Nr Links Oben Breite Höhe", "1 1 5 5 9 9", "has no frame column"),
        ("# a,b,c,d,e,f", "1,1,5,5,9,9", "has no frame column"),
        ("frame,id,u,v,w,h", "1,1,5,5,9,9", "names no box"),
        ("frame,id,cx,top,w,h", "1,1,5,5,9,9", "names no box"),
        ("frame,id,x,y,w,h,conf,score", "1,1,5,5,9,9,1,1", "ambiguous: 'conf' and 'score'"),
        ("frame,id,x,y,w,h,class,category", "1,1,5,5,9,9,1,2", "ambiguous: several columns name the class"),
        ("frame,id,x,y,w,h,conf,species", "1,1,5,5,9,9,1,2", "no class, and an unknown column 'species'"),
        ("frame,id,x,y,w,h", "1,1,1,5,5,9,9", "has 6 names, but the rows have 7 values"),
        ("frame,id,x1,y1,x2,y2", "1,1,5,5,9,9,0.5,2", "has 6 names, but the rows have 8 values"),
    ],
)
def test_unknown_or_ambiguous_header_error_names_file(write_lines, read_table, header, row, message):
    with pytest.raises(InputError, match=f"rows.txt: the header .*{message}"):
        read_table(write_lines(header, row))


@pytest.mark.parametrize(("read_table", "field"), [(read_detections, "score"), (read_labels, "flag")])
def test_unknown_column_that_may_be_score_is_refused(write_lines, read_table, field):
    with pytest.raises(InputError, match=f"has no {field}, and an unknown column 'certainty'"):
        read_table(write_lines("frame,id,x,y,w,h,certainty", "1,1,5,5,9,9,0.5"))


@pytest.mark.parametrize("read_table", [read_labels, read_results])
def test_tracks_require_id_column(write_lines, read_table):
    with pytest.raises(InputError, match="has no id column"):
        read_table(write_lines("frame,x,y,w,h", "1,5,5,9,9"))
