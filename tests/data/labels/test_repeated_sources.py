from qe_data.labels.machine_text import MachineText
from qe_data.labels.post_edits import iter_delivered_segments


def find_mt(final_rows, mt_rows):
    final_rows = [{"src": "OK", "tgt": "Oui"} | row for row in final_rows]
    segments = iter_delivered_segments(final_rows, [{"src": "OK"} | row for row in mt_rows], MachineText())
    return [segment.mt for segment in segments]


def build_segment(doc, **columns):
    return {"doc": doc, "unit": "1", "segment_status": "confirmed", **columns}


def test_repeated_source_is_paired_by_id_and_then_in_order():
    mt_rows = [{"id": number, "mt": text} for number, text in enumerate("abcd")]
    assert find_mt([{"id": number} for number in ("2", 9, 0, 3, 9)], mt_rows) == ["c", "a", "b", "d", "d"]


def test_shared_source_is_paired_within_its_document():
    mt_rows = [build_segment("one", mt="a"), build_segment("two", mt="b")]
    assert find_mt(list(map(build_segment, ("two", "one", "three"))), mt_rows) == ["b", "a", None]
    assert find_mt([build_segment("two", unit="new id")], mt_rows) == ["b"]
    assert find_mt([build_segment("renamed")], mt_rows[:1]) == ["a"]
