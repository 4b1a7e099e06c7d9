from rtl_plugin.evaluation import COLUMNS, Scores

PERFECT = dict.fromkeys(COLUMNS, 100)
ZERO = dict.fromkeys(COLUMNS, 0)


def test_table_has_row_per_class():
    lines = str(Scores({"clip": PERFECT}, PERFECT, {"car": ZERO, "person": PERFECT})).splitlines()
    assert [line.split()[:3] for line in lines[2:]] == [["class", "car", "0.00"], ["class", "person", "100.00"]]


def test_name_with_surrogate_is_printable():
    assert b"caf?" in str(Scores({"caf\udce9": PERFECT}, PERFECT)).encode()
