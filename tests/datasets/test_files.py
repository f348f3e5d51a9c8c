"""Which files a dataset means, and how much of them may be read."""

import bz2
import gzip
import hashlib
import json
import lzma
import zipfile

import pytest
from harness import load, small_spec

import canter
from canter.datasets import lines, memory
from canter.datasets.sources import with_dataset

SPEC = small_spec(actions_normalized=False)


def text(*rewards, steps=1):
    """An episode for each reward, which tells it from the others."""
    rows = {"obs": [[0, 0]] * steps, "new_obs": [[0, 0]] * steps, "actions": [2] * steps}
    episodes = ({"rewards": [each] * steps, "terminateds": [False] * (steps - 1) + [True]} for each in rewards)
    return "".join(json.dumps({"type": "SampleBatch"} | rows | episode) + "\n" for episode in episodes).encode()


def write(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
                for member, data in content.items():
                    archive.writestr(member, data)
        else:
            path.write_bytes(content)
    return folder


def test_every_file_below_a_folder_is_read(tmp_path):
    files = {"a.jsonl": text(1), "day2/b.jsonl": text(2), "c.ndjson": text(3), "d.jsonl.gz": gzip.compress(text(4))}
    files |= {"e.json.bz2": bz2.compress(text(5)), "day2/late/f.JSONL.XZ": lzma.compress(text(6))}
    files |= {"g.zip": {"./a.json": text(7), "in/h.ndjson.gz": gzip.compress(text(8)), "__MACOSX/._a.json": b"\0"}}
    write(tmp_path, files | {".ipynb_checkpoints/a.jsonl": text(9), "notes.txt.gz": b"", "folder.json/README": b""})
    (tmp_path / "day2" / "up").symlink_to(tmp_path)
    for names in ([tmp_path], [tmp_path / "day2", tmp_path, tmp_path / "*.jsonl"]):
        assert sorted(load(SPEC, *names).rewards) == [1, 2, 3, 4, 5, 6, 7, 8]


@pytest.mark.parametrize(
    ("files", "rewards"),
    [
        ({"a.zip": {"a.jsonl": text(1)}, "a.jsonl": text(1)}, [1]),
        ({"a.zip": {"inner.json": text(1)}, "a.json": text(1), "a.json.gz": gzip.compress(text(1))}, [1]),
        ({"all.zip": {"all/a.json": text(1), "all/b.json": text(2)}, "all/a.json": text(1)}, [1, 2]),
        ({"a.jsonl.gz": gzip.compress(text(1)), "a.jsonl": text(1, 2)}, [1, 2]),
        ({"a.jsonl.gz": gzip.compress(text(1, 2)), "a.jsonl": text(1)}, [1, 2]),
        ({"a.zip": {"a.json": text(1)}, "a.json": text(2)}, [1, 2]),
        ({"a.jsonl": text(1), "day2/a.jsonl": text(1)}, [1, 1]),
    ],
)
def test_a_packed_copy_counts_once_and_other_data_of_its_name_counts_too(tmp_path, files, rewards):
    assert sorted(load(SPEC, write(tmp_path, files)).rewards) == rewards


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-16-le", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_any_encoding_of_json_is_read(tmp_path, encoding, newline):
    content = text(1, 2).decode().replace("\n", newline).encode(encoding)
    assert load(SPEC, write(tmp_path, {"a.json": content, "b.zip": {"b.json": content}})).rewards.tolist() == [1, 2] * 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.tar.gz", b"", "a .tar file"),
        ("b.jsonl.zst", b"", "a .zst file"),
        ("b.zip", {"c.zip": b""}, "a .zip file"),
        ("b.json.gz", gzip.compress(text(2))[:-12], "ended before"),
        ("b.json.xz", text(2), "not supported"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_data_that_cannot_be_read_is_not_passed_over(tmp_path, name, content, message):
    with pytest.raises(canter.CanterError, match=f"cannot read .*{name}.*{message}"):
        load(SPEC, write(tmp_path, {"a.json": text(1), name: content}))


def test_the_digest_covers_all_files_and_an_earlier_runs_still_finds_its_data(tmp_path):
    write(tmp_path, {"a.jsonl": text(1)})
    spec = SPEC.model_copy(update={"dataset": [str(tmp_path)]})
    assert with_dataset(spec).dataset_sha256 == hashlib.sha256(hashlib.sha256(text(1)).digest()).hexdigest()
    write(tmp_path, {"a.zip": {"a.jsonl": text(1)}, "day2/b.jsonl": text(2)})
    top_level = b"".join(hashlib.sha256((tmp_path / name).read_bytes()).digest() for name in ("a.jsonl", "a.zip"))
    assert load(SPEC, tmp_path, dataset_sha256=hashlib.sha256(top_level).hexdigest()).rewards.tolist() == [1, 1]
    today = with_dataset(spec)
    assert load(today, tmp_path).rewards.tolist() == [1, 2]
    write(tmp_path, {"day2/b.jsonl": text(3)})
    with pytest.raises(canter.CanterError, match="no longer the data"):
        load(today, tmp_path)


class TestMemory:
    @pytest.fixture(autouse=True)
    def small_machine(self, monkeypatch):
        """Returns the batches that were parsed."""
        monkeypatch.setattr(memory, "usable_memory", lambda: 2 * 10**6)
        for module in ("memory", "sources"):
            monkeypatch.setattr(f"canter.datasets.{module}.CHARACTERS_SAMPLED", 10**5)
        # From Python 3.12 gzip reads 128 KiB ahead, so it must shrink with the sample, or it takes the whole file.
        monkeypatch.setattr("gzip.READ_BUFFER_SIZE", 8192, raising=False)
        parsed, columns_of = [], lines._columns_of
        monkeypatch.setattr(lines, "_columns_of", lambda content: parsed.append(1) or columns_of(content))
        return parsed

    @pytest.mark.parametrize("name", ["a.json", "a.json.gz", "a.zip"])
    def test_too_much_data_is_refused_from_its_start(self, tmp_path, name, small_machine):
        content = text(*range(4000), steps=100)  # 8 MB of arrays
        write(tmp_path, {name: {"a.json.gz": gzip.compress(content), "a.zip": {"a.json": content}}.get(name, content)})
        with pytest.raises(canter.CanterError, match="the dataset needs at least"):
            load(SPEC, tmp_path)
        assert len(small_machine) < 400

    def test_data_that_fits_is_read_though_its_text_would_not(self, tmp_path):
        write(tmp_path, {"a.json": text(*range(700), steps=100)})
        assert len(load(SPEC, tmp_path).lengths) == 700

    def test_an_endless_line_is_refused(self, tmp_path):
        with pytest.raises(canter.CanterError, match="line 2, which is one batch, needs at least"):
            load(SPEC, write(tmp_path, {"a.json.gz": gzip.compress(text(1) + b"[0," * 10**6)}))

    def test_it_is_refused_before_all_is_read_for_a_digest(self, tmp_path, monkeypatch):
        monkeypatch.setattr("canter.datasets.sources.QUICKLY_HASHED", 10**6)
        monkeypatch.setattr("hashlib.file_digest", None)
        write(tmp_path, {"a.json": text(*range(10_000), steps=100)})
        with pytest.raises(canter.CanterError, match="the dataset needs at least"):
            with_dataset(SPEC.model_copy(update={"dataset": [str(tmp_path)]}))
