import numpy as np

from qe_data.text.ter import count_edits


def test_long_segment_counts_each_shift_and_substitution_once():
    ref = [f"word{index}" for index in range(3000)]
    mt = [*ref[:100], *ref[103:110], *ref[100:103], *ref[110:2900], "other", *ref[2901:]]
    edit_count, is_bad = count_edits(mt, ref)
    assert edit_count == 2
    assert np.flatnonzero(is_bad).tolist() == [107, 108, 109, 2900]
