import pytest
from datasets import Dataset

from qe_data import Augment, Evidence, Label, Match, Memory, read
from qe_data.augmentation.settings import AugmentOptions


@pytest.mark.parametrize("name", ["match", "saved match", "evidence", "label", "augment"])
def test_map_is_cached_and_independent_of_process_count(name, sample, tmp_path):
    read(sample.dev).take(40).save_to_disk(tmp_path / "rows")
    Memory.load(sample.tm).save(tmp_path / "index")
    make_step = {
        "match": lambda: Match(Memory.load(sample.tm), k=2),
        "saved match": lambda: Match(Memory.load(tmp_path / "index")),
        "evidence": lambda: Evidence(Memory.load(sample.tm)),
        "label": Label,
        "augment": lambda: Augment(AugmentOptions(methods="rs,sms")),
    }[name]

    def run_map(step, **options):
        return Dataset.load_from_disk(tmp_path / "rows").map(
            step, batched=True, with_indices=name == "augment", **options
        )

    first = run_map(used := make_step())
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("rows/cache-*")}
    assert run_map(make_step()).cache_files == run_map(used).cache_files == first.cache_files
    assert len(written) == 1 and written == {path: path.stat().st_mtime_ns for path in tmp_path.glob("rows/cache-*")}
    assert run_map(make_step(), num_proc=2, load_from_cache_file=False)[:] == first[:]


def test_edited_lexicon_invalidates_map_cache(tmp_path):
    Dataset.from_dict({"src": ["luck"]}).save_to_disk(tmp_path / "rows")
    for misspelling in ("luk", "lucc"):
        (tmp_path / "words").write_text(f"luck {misspelling}\n")
        augment = Augment(AugmentOptions(methods="sms", misspellings=tmp_path / "words"))
        rows = Dataset.load_from_disk(tmp_path / "rows").map(augment, batched=True, with_indices=True)
        assert rows["src"][:] == ["luck", misspelling]
