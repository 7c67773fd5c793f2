import gzip
import io
import json
import subprocess
import sys
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice, pairwise
from threading import Thread

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import seqprob as sp
from seqprob.data import Tokenizer, as_corpus, blocks, corpus_blocks, pending_blocks, text_blocks
from seqprob.data.sources import TagRequest

ROWS = ["a b\nc", "", "é d\r\n\r\n e \n", None, " \n", "f\rg", "h " * 40, *"ijklm"]
DOCUMENTS = [[["a", "b"], ["c"]], [["é", "d"], ["e"]], [["f"], ["g"]], [["h"] * 40]]
DOCUMENTS += [[[word]] for word in "ijklm"]
TABLE = pa.table({"id": range(len(ROWS)), "text": ROWS})
JSON_LINES = "".join(json.dumps(row) + "\n" for row in TABLE.to_pylist())


def documents(corpus):
    return [list(corpus[a:b]) for a, b in pairwise(corpus.document_offsets.tolist())]


def joined(parts):
    """The documents of some blocks, put together without `Corpus.concatenate`."""
    whole = []
    for part in filter(len, parts):
        own = documents(part)
        if part.continues:
            whole[-1] += own.pop(0)
        whole += own
    return whole


def parquet(table=TABLE):
    pq.write_table(table, file := io.BytesIO(), row_group_size=5)
    return file.getvalue()


def arrow(new):
    with new(file := io.BytesIO(), TABLE.schema) as writer:
        writer.write_table(TABLE, 4)
    return file.getvalue()


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "my [old] texts"
    for number, text in enumerate(ROWS):
        path = root / "ab"[number > 5] / f"{number:02}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((text or "").encode())
    (root / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    (root / "a/Thumbs.db").write_bytes(b"\0")
    (root / "b/loop").symlink_to(root)
    return root


@pytest.fixture
def sources(write, folder):
    memory = fsspec.filesystem("memory")
    memory.pipe({f"/texts/{n:02}.txt": (text or "").encode() for n, text in enumerate(ROWS)})
    memory.pipe({"/texts/.hidden": b"no", "/rows/[0].parquet": parquet(), "/rows/README.md": b"no"})
    yield [
        folder,
        f"{folder}/?/*.txt",
        sorted(folder.glob("?/*.txt")),
        write("rows.JSONL", "\ufeff\n" + JSON_LINES.replace("\n", " \r\n\r\n").rstrip()),
        write("rows.json.gz", gzip.compress(JSON_LINES.encode())),
        sp.TextFiles(write("rows", JSON_LINES.replace('"text"', '"body"')), column="body"),
        write("rows.parquet", parquet()),
        write("file.arrow", arrow(pa.ipc.new_file)),
        write("stream.arrow", arrow(pa.ipc.new_stream)),
        *("memory://texts", "memory://texts/*.txt", "memory://rows", "memory://rows/[0].parquet"),
        TABLE,
        TABLE["text"],
        TABLE.select(["text"]).rename_columns(["only"]).to_batches()[0],
        TABLE["text"].dictionary_encode(),
        TABLE.to_pylist(),
    ]
    memory.rm(["/texts", "/rows"], recursive=True)


@pytest.mark.filterwarnings("ignore:.* is empty, as are 2 more files")
@pytest.mark.parametrize("size", [1, 7, 60, None])
def test_every_source_gives_the_same_documents_at_any_block_size(sources, folder, size):
    whole = as_corpus(TABLE, Tokenizer())
    for source in [*sources, whole, iter(sorted(folder.glob("?/*.txt"))), TABLE.to_reader()]:
        parts = list(corpus_blocks(source, Tokenizer(), block_size=size))
        assert joined(parts) == documents(sp.Corpus.concatenate(parts)) == DOCUMENTS, source
        assert (len(parts) == 1) == (size is None), source


@pytest.mark.filterwarnings("ignore:.* is empty")
def test_shares_make_up_the_whole_and_tokenise_nothing_else(sources, monkeypatch):
    read, calls = blocks.PendingBlock.read, []
    monkeypatch.setattr(blocks.PendingBlock, "read", lambda b: calls.append(b) or read(b))
    for source in [*sources[::3], as_corpus(TABLE, Tokenizer())]:
        calls.clear()
        ordered = {}
        for rank in range(3):
            pending = pending_blocks(source, Tokenizer(), block_size=8)
            own = [block.read() for block in islice(pending, rank, None, 3)]
            ordered |= {3 * j + rank: block for j, block in enumerate(own)}
        assert joined(ordered[place] for place in range(len(calls))) == DOCUMENTS


def test_datasets_and_data_frames_are_read_by_column():
    datasets = pytest.importorskip("datasets")
    table = datasets.Dataset(TABLE, fingerprint="rows")
    stream = table.to_iterable_dataset()
    shuffled = table.select(range(len(ROWS))[::-1]).with_format("numpy")
    for source in (table, stream, stream.map(lambda row: row), TABLE.to_pandas()):
        assert documents(as_corpus(source, Tokenizer())) == DOCUMENTS
    assert documents(as_corpus(shuffled, Tokenizer())) == DOCUMENTS[::-1]
    assert documents(sp.Corpus.read(table.rename_column("text", "x"), column="x")) == DOCUMENTS
    with pytest.raises(ValueError, match="choose one of its 'train'"):
        as_corpus(datasets.DatasetDict(train=table), Tokenizer())


def test_a_small_text_imports_no_heavy_library(write):
    code = f"import seqprob as sp, sys; sp.Corpus.read({str(write('a.jsonl', JSON_LINES * 99))!r})"
    code += "; assert not {'pyarrow', 'datasets', 'fsspec', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_row_of_prose_never_runs_into_the_next():
    rows = [{"text": "It rains\ntoday. It"}, {"text": "does not"}]
    expected = [[["It", "rains", "today", "."], ["It"]], [["does", "not"]]]
    assert documents(as_corpus(rows, Tokenizer("prose"))) == expected


@pytest.mark.parametrize("size", range(5, 100, 7))
@pytest.mark.parametrize(
    ("name", "opening", "sentence"),
    [
        ("a.conllu", "# newdoc\n", "1\tw\t_\tX\t_\t_\t_\t_\t_\t_\n\n"),
        ("a.txt", "-DOCSTART- O\n\n\n", "w X\n\n"),
    ],
)
def test_a_document_marker_may_fall_at_the_edge_of_a_block(write, name, opening, sentence, size):
    path = write(name, "".join(opening + sentence * n for n in (1, 3, 2, 1)))
    parts = corpus_blocks([path, path], Tokenizer(), tags=TagRequest(), block_size=size)
    assert list(map(len, joined(parts))) == [1, 3, 2, 1] * 2


@pytest.mark.parametrize("size", [16, 33, 100])
@pytest.mark.parametrize("kind", ["whitespace", "characters", "prose"])
def test_long_lines_can_be_cut_with_no_change_of_token(write, kind, size):
    lines = ["<s> " + "ab </s> <s>  cd. Ef g " * 60 + "</s>", "", "x y " * 200, "short"]
    lines += ["e\u0301\u1100\u1161\ufeffT" * 99] * (kind == "characters")
    path, tokenizer = write("long.txt", "\ufeff" + "\n".join(lines)), Tokenizer(kind)
    sentences, goes_on = [], False
    pending = list(pending_blocks(path, tokenizer, block_size=size, cut_lines=True))
    for block in pending:
        own = list(block.read())
        if goes_on:
            sentences[-1] += own.pop(0)
        sentences, goes_on = sentences + own, block.unfinished
    assert sentences == list(sp.Corpus.read(path, tokenizer))
    assert kind == "prose" or max(block.size for block in pending) < 8 * size


def test_lines_of_rows_and_files_keep_their_blanks(write):
    files = sp.TextFiles([write("a.txt", "\nx\n\ny"), write("b.parquet", parquet(TABLE[:4]))])
    for size in (2, None):
        assert "".join(text_blocks(files, block_size=size)) == "\nx\n\ny\na b\nc\n\né d\n\n e \n\n"


def test_an_existing_path_is_never_a_glob(write):
    write("a1.txt", "glob")
    assert list(sp.Corpus.read(write("a[1].txt", "itself"))) == [["itself"]]


def test_missing_files_are_named_before_any_is_read(write, tmp_path):
    (tmp_path / "bare").mkdir()
    for name, message in {"no": "No such", "*.no": "No file matches", "bare": "no files"}.items():
        with pytest.raises(FileNotFoundError, match=message):
            sp.TextFiles([write("a.txt", "a"), tmp_path / name])


def test_an_empty_file_among_others_is_a_warning(write):
    with pytest.warns(UserWarning, match="b.txt is empty"):
        assert len(sp.Corpus.read([write("a.txt", "a"), write("b.txt", "\n")])) == 1


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"id": "a", "body": "b"}', "no column 'text'.*--column.*'id', 'body'"),
        ("a.jsonl", '{"text": "a"}\n\n{"txet": "b"}', "line 3: this row has no column 'text'"),
        ("a.jsonl", '{"text": "a"}\n{"text": ["b"]}', "line 2: .* holds list, not text"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b', "line 2: not JSON Lines"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b"},{"text": "c"}', "line 2: not JSON Lines"),
        ("a.jsonl", '{"text": "a"}\n{"text": "\\ud83d"}', "line 2: .* half of a character"),
        ("a.jsonl", '{"text": "a"}\n' + "[" * 100_000, "line 2: not JSON Lines"),
        ("a.json", '[\n{"text": "a"}\n]', "line 1: not JSON Lines"),
        ("a.jsonl", '{"text": null}', "is empty"),
        ("a.parquet", parquet(TABLE.select(["id"])), "'id' holds int64, not text"),
        ("a.parquet", parquet()[:-9], "cannot read .* as a table"),
        ("a.parquet", parquet(pa.table({"text": [b"\xff"]})), "cannot read .* as a table"),
        ("a.arrow", "plain text", "cannot read .* as a table"),
        ("a.txt", JSON_LINES, "is JSON Lines; .*--column"),
        ("a.txt", parquet(), "is a Parquet table"),
        ("a.txt", gzip.compress(b"a b"), "does not end with .gz"),
        ("a.txt", b"\x10" + bytes(7) + b'{"a":1}', "is a saved model"),
        ("a.txt", "by hand\n\n \\data\\\nngram  1=5\n", "is an ARPA model"),
        ("a.csv", "id,text\n1,a\n", "is a CSV table"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_unusable_rows_and_wrong_kinds_are_named(write, name, content, message):
    with pytest.raises(ValueError, match=message):
        sp.Corpus.read(write(name, content))


@pytest.mark.parametrize(
    "text",
    [
        '{"a": 1}\nis an object in JSON\n',
        '{"quoted" braces}\n',
        "the \\data\\ line opens an ARPA file\n",
        "1\tone\ttab or two\n",
        "PAR1 is a gene\n",
        "BZh9 PK %PDF\n",
    ],
)
def test_honest_text_is_not_taken_for_another_kind(write, text):
    assert list(sp.Corpus.read(write("a.txt", text))) == [s.split() for s in text.splitlines()]


def test_files_that_were_joined_lose_their_byte_order_marks(write):
    assert list(sp.Corpus.read(write("a.txt", "\ufeffa\n" * 2))) == [["a"], ["a"]]


def test_a_slice_is_a_corpus_with_its_documents():
    corpus = as_corpus(TABLE, Tokenizer())
    for cut in (slice(3), slice(-2, None), slice(1, 9, 2), slice(None, None, -1), slice(4, 2)):
        assert list(corpus[cut]) == list(corpus)[cut]
    assert corpus[1:5].document_offsets.tolist() == [0, 1, 3, 4]
    assert corpus[:4:2].document_offsets.tolist() == [0, 1, 2]


def test_words_are_counted_across_blocks(monkeypatch):
    expected = sp.Vocabulary.fit(TABLE.to_pylist() * 2 + [{"text": "m"}], min_count=3)
    monkeypatch.setattr("seqprob.data.sources.BLOCK_SIZE", 9)
    assert sp.Vocabulary.fit(TABLE.to_pylist() * 2 + [{"text": "m"}], min_count=3) == expected
    assert expected.words[3:] == ["h", "m"]


def test_files_are_read_from_a_web_server_and_from_an_archive(write, tmp_path):
    pytest.importorskip("aiohttp")
    write("rows.jsonl.gz", gzip.compress(JSON_LINES.encode()))
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("data/rows.parquet", parquet())
    assert documents(sp.Corpus.read(f"zip://data/*.parquet::{tmp_path}/all.zip")) == DOCUMENTS
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        assert documents(sp.Corpus.read(f"{url}/rows.jsonl.gz?key=1")) == DOCUMENTS
        with pytest.raises(FileNotFoundError, match=r"missing\.txt"):
            sp.Corpus.read(f"{url}/missing.txt")
        server.shutdown()
