import gc
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock

from running import ROOT, run_qe

os.environ.setdefault("HF_DATASETS_DISABLE_PROGRESS_BARS", "1")
os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already occupy the cores
    os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_finish():
    gc.freeze()  # each collection would otherwise traverse all objects of the imported libraries


def pytest_unconfigure():
    gc.unfreeze()  # or extension modules report their frozen objects as leaks


def build_once(tmp_path_factory, name, build):
    """Return a directory that `build(directory)` has filled. All xdist workers share it."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root
    directory, marker = root / f"shared-{name}", root / f"shared-{name}.done"
    with FileLock(root / f"shared-{name}.lock"):
        if not marker.exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            build(directory)
            marker.touch()
    return directory


def train_once(tmp_path_factory, name, *flags):
    def train(directory):
        run_qe("train", *flags, "--output_dir", directory / "model")

    return build_once(tmp_path_factory, name, train) / "model"


@pytest.fixture(scope="session")
def data():
    directory = Path(os.environ.get("QE_TEST_DATA", ROOT / "../shared/data")).resolve()
    if not directory.is_dir():
        pytest.skip("the public data sets are absent: set QE_TEST_DATA")
    return directory


@pytest.fixture
def qe(capsys, tmp_path, monkeypatch):
    """A function that runs a command in this process, from an empty directory, and returns its standard output."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        run_qe(*arguments)
        return capsys.readouterr().out

    return run


@pytest.fixture
def refused(qe, capsys):
    """A function that runs a command that must exit with status 1, and returns its single error line."""

    def run(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            qe(*arguments)
        assert exit_info.value.code == 1
        errors = [
            line for line in capsys.readouterr().err.replace("\r", "\n").splitlines() if line.startswith("error:")
        ]
        assert len(errors) == 1
        return errors[0]

    return run


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    from qe_data.labels.synthetic import write_sample

    directory = build_once(tmp_path_factory, "sample", write_sample)
    files = SimpleNamespace(**{name: directory / f"{name}.tsv" for name in ("train", "dev", "test", "tm")})
    files.flags = ["--train", f"en-fr={files.train}", "--dev", f"en-fr={files.dev}"]
    return files


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Encoders and a translation model of the real classes, with small vocabularies and random weights."""
    import string

    import torch
    import transformers as tr

    from qe_data.labels.synthetic import generate_rows

    text = " ".join(f"{row['src']} {row['mt']} {row['ref']}" for row in generate_rows(500))
    words = sorted({word for word in text.replace(".", " ").split() if not word.isdigit()})
    letters = sorted(set(text + string.ascii_letters + string.digits + string.punctuation) - {" "})
    pieces = [(f"▁{word}", -2.0) for word in words] + [(letter, -8.0) for letter in ["▁", *letters]]
    shape = {
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 64,
        "initializer_range": 0.1,
    }
    models = SimpleNamespace()

    def save(name, tokenizer, make_model):
        def build(directory):
            torch.manual_seed(0)
            tokenizer.save_pretrained(directory)
            make_model(len(tokenizer)).save_pretrained(directory)

        setattr(models, name, build_once(tmp_path_factory, name, build))

    special = [(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>")]
    save(
        "xlmr",
        tr.XLMRobertaTokenizer(vocab=[*special, *pieces, ("<mask>", 0.0)]),
        lambda size: tr.XLMRobertaForMaskedLM(
            tr.XLMRobertaConfig(vocab_size=size, max_position_embeddings=514, type_vocab_size=1, **shape)
        ),
    )
    vocabulary = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *words,
        *letters,
        *(f"##{letter}" for letter in letters),
    ]
    save(
        "bert",
        tr.BertTokenizer(
            vocab={token: index for index, token in enumerate(dict.fromkeys(vocabulary))}, do_lower_case=False
        ),
        lambda size: tr.BertModel(tr.BertConfig(vocab_size=size, **shape)),
    )
    save(
        "t5",
        tr.T5Tokenizer(vocab=[("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), *pieces], extra_ids=0),
        lambda size: tr.T5ForConditionalGeneration(
            tr.T5Config(
                vocab_size=size,
                d_model=48,
                d_kv=16,
                d_ff=64,
                num_layers=1,
                num_heads=3,
                decoder_start_token_id=0,
                dropout_rate=0.0,
            )
        ),
    )
    schedule = ["--learning_rate", "3e-3", "--num_train_epochs", 2, "--word_loss", 1]
    models.flags = ["small", "--model_name_or_path", models.xlmr, *schedule, "--precision", "fp32"]
    return models


@pytest.fixture(scope="session")
def instant(sample, tmp_path_factory):
    return train_once(tmp_path_factory, "instant", "instant", *sample.flags, "--tm", sample.tm)


@pytest.fixture(scope="session")
def plain(sample, tiny, tmp_path_factory):
    """A network that needs no memory."""
    return train_once(tmp_path_factory, "plain", *tiny.flags, *sample.flags, "--num_train_epochs", 8)


@pytest.fixture(scope="session")
def full(sample, tiny, tmp_path_factory):
    """A network and trees, with evidence and the match in the input."""
    flags = ["--tm", sample.tm, "--layout", "src-mt-fmtgt"]
    return train_once(tmp_path_factory, "full", *tiny.flags, *sample.flags, *flags)
