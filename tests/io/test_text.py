"""Delimiters, encodings, comments and malformed rows, tested through the MOT readers."""

import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtl_plugin.core.errors import InputError
from rtl_plugin.io.mot import read_detections, read_labels, read_results

ROWS = "1,1,11,21.5,30,60,0.9,-1,-1,-1\n1,2,101,1,20,50,0.8,-1,-1,-1\n3,1,13,21.5,30,60,0.7,-1,-1,-1\n"
HEADER = "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n"
READERS = [read_detections, read_labels, read_results]
VARIANTS = {
    "clean": ROWS,
    "spaces": ROWS.replace(",", " "),
    "aligned": ROWS.replace(",", "   "),
    "comma and space": ROWS.replace(",", ", "),
    "comma and tab": ROWS.replace(",", ",\t"),
    "tabs": ROWS.replace(",", "\t"),
    "semicolons": ROWS.replace(",", ";"),
    "mixed delimiters": ROWS.replace(",", " ", 9),
    "decimal commas": ROWS.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": ROWS.replace(",", "\t").replace(".", ","),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', ROWS),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d)", r'"\1,\2"', ROWS),
    "crlf": ROWS.replace("\n", "\r\n"),
    "cr": ROWS.replace("\n", "\r"),
    "bom": "\ufeff" + ROWS,
    "utf-16": ROWS.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + ROWS).encode("utf-16-be"),
    "header": HEADER + ROWS,
    "header with another delimiter": HEADER + ROWS.replace(",", " "),
    "title and header": "Détections, MOT17-02 2024\n\n" + HEADER + ROWS,
    "title with column names": "Tracks with id and score for each frame\n" + ROWS,
    "comments": "# " + HEADER + ROWS + "# end\n",
    "comment as long as a row": "# made by my tracker on the north door camera today\n" + ROWS.replace(",", " "),
    "rows commented out": "#FRAME,ID,X,Y,W,H\n#2,1,5,5,5,5\n" + ROWS + "#4,1,5,5,5,5\n# 4,1,5,5,5,5\n",
    "blank lines": "\n" + ROWS.replace("\n", "\n \n,,,\n"),
    "trailing commas": ROWS.replace("\n", ",\n"),
    "notes on the right": ROWS.replace("\n", ",checked\n", 1),
    "no last newline": ROWS.strip(),
    "integral floats": re.sub(r"(?m)^(\d),(\d)", r"\1.0,\2.000e+00", ROWS),
    "unsorted": "\n".join(ROWS.split()[::-1]),
    **{f"{n} columns": "\n".join(",".join(row.split(",")[:n]) for row in ROWS.split()) for n in (6, 7, 8, 9)},
}


@pytest.fixture(scope="module")
def write_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "rows.txt"

    def write_content(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_equals_clean_file(write_file, variant):
    path = write_file(VARIANTS[variant])
    for table in (read_results(path), read_labels(path)):
        assert table.frames.tolist() == [1, 1, 3]
        assert table.ids.tolist() == [1, 2, 1]
        assert table.boxes.tolist() == [[10, 20.5, 40, 80.5], [100, 0, 120, 50], [12, 20.5, 42, 80.5]]
    detections = read_detections(path)
    assert detections.frames.tolist() == [1, 1, 3]
    assert sorted(detections.scores) == ([1, 1, 1] if variant == "6 columns" else [0.7, 0.8, 0.9])


@pytest.mark.parametrize("read_table", READERS)
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ROWS + "4,1,13,21\n", "line 4: expected 10 values, found 4"),
        ("1,1,13,21\n", "line 1: expected 6 values, found 4"),
        ("1,1,5,5,9,9\n2,1,5,5,5,9,9\n", "line 2: expected 6 values, found 7"),
        (ROWS.replace("101", "abc"), "line 2: 'abc' is not a number"),
        (ROWS.replace("3,1,13", "#REF!,1,13"), "line 3: '#REF!' is a spreadsheet's error"),
        ("#NV;#NV;#NV;#NV;#NV;#NV\n" + ROWS, "line 1: '#NV' is a spreadsheet's error"),
        ("1,1,#####,#####,#####,#####\n" + ROWS, "line 1: '#####' is a spreadsheet's error"),
        ("1;1;10,5;5;5;5\n2;1;1.104;5;5;5\n", "line 2: .*point in 1.104 may mark thousands"),
        ("1\t1\t10.5\t5\t5\t5\n2\t1\t1,104\t5\t5\t5\n", "line 2: .*comma .* may mark thousands"),
        ("x" + ROWS, "line 1: 'x1' is not a number"),
        (ROWS.replace("101", ""), "line 2: '' is not a number"),
        (ROWS.replace("\n", ',"unclosed note\n', 1), "invalid quoting"),
        ("<html>\nNot found\n</html>\n", "holds no rows"),
        (("Détections\n" + ROWS).encode("latin-1"), "not UTF-8"),
    ],
)
def test_malformed_file_error_names_file_and_cause(write_file, read_table, content, message):
    with pytest.raises(InputError, match=f"rows.txt.*{message}"):
        read_table(write_file(content))


@pytest.mark.parametrize("read_table", READERS)
@pytest.mark.parametrize("content", ["", "\n\n", HEADER, "# " + HEADER, "frame,id,x1,y1,x2,y2,class\n"])
def test_empty_file_has_no_rows(write_file, read_table, content):
    assert read_table(write_file(content)).boxes.shape == (0, 4)


@given(
    boxes=st.lists(st.tuples(*[st.integers(300, 10**6).map(lambda value: value / 100)] * 4), min_size=1, max_size=5),
    dialect=st.sampled_from([(",", "."), (" ", "."), ("\t", "."), ("\t", ","), (";", "."), (";", ",")]),
    preamble=st.sampled_from([[], ["Door camera"], ["# note", ""], ["Title", "frame id left top width height"]]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    quote=st.sampled_from(["", '"']),
)
def test_values_are_independent_of_dialect(write_file, boxes, dialect, preamble, newline, encoding, quote):
    delimiter, decimal_separator = dialect
    rows = [
        delimiter.join(f"{quote}{value}{quote}".replace(".", decimal_separator) for value in (frame, 1, *box))
        for frame, box in enumerate(boxes, 1)
    ]
    tracks = read_results(write_file(newline.join(preamble + rows).encode(encoding)))
    expected = [(left - 1, top - 1, left - 1 + width, top - 1 + height) for left, top, width, height in boxes]
    np.testing.assert_allclose(tracks.boxes, expected)


CELLS = st.sampled_from(["1", "2", "0", "-1", "1.5", "nan", "inf", "-inf", "1e308", "1e30", "", "x", '"', ";", "\0"])
RANDOM_ROWS = st.lists(st.lists(CELLS | st.just("1"), min_size=5, max_size=10).map(",".join), max_size=3).map("\n".join)
RANDOM_HEADERS = st.permutations(["frame", "id", "cx", "cy", "w", "h", "class", "other"]).map(",".join)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("read_table", READERS)
@given(content=st.binary() | st.text() | RANDOM_ROWS | st.tuples(RANDOM_HEADERS, RANDOM_ROWS).map("\n".join))
def test_reader_returns_table_or_raises_input_error(write_file, read_table, content):
    with suppress(InputError):
        assert (read_table(write_file(content)).frames >= 1).all()
