import json

from search.cli.output import print_record, print_rows


def test_table_aligns_wide_letters_and_spells_out_control_characters(capsys):
    print_rows([{"name": "木.jpg", "iou": 0.5}, {"name": "a\x1b[2J", "iou": None}], "table")
    assert capsys.readouterr().out.splitlines() == [
        "name        iou",
        "--------  -----",
        "木.jpg    0.500",
        r"a\x1b[2J      -",
    ]


def test_table_without_rows_keeps_its_heading(capsys):
    print_rows([], "table", ["head", "iou"])
    assert capsys.readouterr().out.splitlines() == ["head  iou", "----  ---"]


def test_json_has_null_for_what_is_not_finite(capsys):
    print_rows([{"iou": float("nan")}, {"iou": 0.5}], "json")
    assert json.loads(capsys.readouterr().out) == [{"iou": None}, {"iou": 0.5}]
    print_record({"losses": [float("inf"), 1]}, "json")
    assert json.loads(capsys.readouterr().out) == {"losses": [None, 1]}
