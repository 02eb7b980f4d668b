import gzip
import json
import re
import unicodedata

import numpy as np
import pytest

import beam_jobs
from tests.support import put, read_examples, read_json, read_rejects, shard_bytes, shard_paths
from transforms.errors import DataError, UsageError
from transforms.kinds.webpages import json_files
from transforms.kinds.webpages.sites import locate

VECTORS = {"red": [1, 0], "green": [0, 2], "blue": [3, 3], "!": [4, 7]}
MEAN = [2, 3]


def page(url, html="red", links=(), **more):
    relatives = [{"r_id": n, "r_url": link, "r_html": text} for n, (link, text) in enumerate(links)]
    return {"id": url, "url": url, "html": html, "relatives": relatives} | more


def embedded(*words, length=3):
    return [VECTORS.get(word, MEAN) for word in words] + [MEAN] * (length - len(words))


@pytest.fixture
def convert(build, tmp_path):
    """`convert({file: pages or text}, **options)` gives the output folder."""
    vectors = put(tmp_path / "vectors.txt", "".join(f"{word} {x} {y}\n" for word, (x, y) in VECTORS.items()))

    def run(files, folder="html", **options):
        for name, pages in files.items():
            put(tmp_path / folder / name, pages if isinstance(pages, str | bytes) else json.dumps(pages))
        return build("webpages", tmp_path / folder, **{"vectors": vectors, "html_len": 3} | options)

    return run


def by_url(output, split=None):
    return {example["url"][0].decode(): example for example in read_examples(output, split)}


def many(kind, count):
    return [
        page(f"http://{kind}{n}.example/", f"é {kind} {n}", [(f"{kind}{n + 1}.example", "blue")]) for n in range(count)
    ]


def test_the_old_feature_spec_reads_the_old_folders(convert):
    import tensorflow as tf

    links = [("http://b.example/", "red"), ("http://x.example/", "<p>Blue!"), ("http://y.example/", None)]
    files = {"train/Sports/0.json": [page("http://a.example/", "<b>GREEN</b> what red blue", links)]}
    files |= {"train/Arts/0.json": [page("http://b.example/")], "test/Arts/0.json": [page("c.example", "!")]}
    output = convert(files, file_template="{split}/{shard}.TFR")
    assert sorted([*(output / "train").iterdir(), *(output / "test").iterdir()]) == sorted(shard_paths(output))

    spec = {name: tf.io.FixedLenFeature([], tf.int64) for name in ("label", "un_len", "la_len")}
    spec |= {name: tf.io.VarLenFeature(tf.float32) for name in ("unlabeled", "labeled")}
    spec |= {"target": tf.io.FixedLenFeature([], tf.string)}
    records = tf.data.TFRecordDataset(str(output / "train/00000.TFR"))
    arts, sports = sorted((tf.io.parse_single_example(r, spec) for r in records), key=lambda e: int(e["label"]))
    assert [int(arts[name]) for name in ("label", "un_len", "la_len")] == [0, 0, 0]
    assert [int(sports[name]) for name in ("label", "un_len", "la_len")] == [1, 2, 1]
    target = tf.reshape(tf.io.decode_raw(sports["target"], tf.float32), [3, 2])
    assert target.numpy().tolist() == embedded("green", "what", "red")
    assert sports["unlabeled"].values.numpy().reshape(2, 3, 2).tolist() == [embedded("blue", "!"), embedded()]
    assert sports["labeled"].values.numpy().tolist() == [1, 0]
    assert read_json(output, "vocab/label.json") == ["Arts", "Sports"]
    assert read_json(output, "report.json")["tokens"] == {"read": 5, "unknown": 1}


def test_the_readers_pad_relatives(convert):
    links = [("b.example", "red"), ("x.example", "blue")]
    files = {"A/0.json": [page("a.example", "green", links)], "B/0.json": [page("b.example")]}
    [batch] = beam_jobs.load(convert(files, split="train=1.0", max_relatives=2), "train", batch_size=2)
    first = int(np.argmin(batch["label"]))
    assert batch["target"][first].numpy().tolist() == embedded("green")
    assert batch["unlabeled"][first].numpy().tolist() == [embedded("blue"), [[0, 0]] * 3]
    assert batch["labeled"][first].numpy().tolist() == [[0, 1], [0, 0]]
    assert not batch["unlabeled"][1 - first].numpy().any()


@pytest.mark.parametrize("with_directory", [False, True])
def test_no_label_leaks(convert, tmp_path, with_directory):
    links = [
        ("/me/other.html", "red"),  # itself
        ("http://held.example/", "green"),  # outside train
        ("http://both.example/", "blue"),  # in two categories
        ("HTTPS://www.Fine.example:443/a/b?c", "!"),
        ("http://fine.example/other", "red red"),  # another first segment
    ]
    files = {
        "train/Arts/0.json": [page("http://my.example/me", links=links), page("http://both.example/", "a")],
        "train/Sports/0.json": [
            page(f"http://{site}", site) for site in ("both.example", "fine.example/a", "held.example")
        ],
        "test/Sports/0.json": [page("http://held.example/", "b")],
    }
    directory = {"sports": files["train/Sports/0.json"], "Arts": files["train/Arts/0.json"]}
    options = {"directory": put(tmp_path / "html/dmoz.json", json.dumps(directory))} if with_directory else {}
    found = by_url(convert(files, **options))["http://my.example/me"]
    assert (found["la_len"], found["labeled"], found["un_len"]) == ([1], [0, 1], [4])
    texts = [embedded("red"), embedded("green"), embedded("blue"), embedded("red", "red")]
    assert found["unlabeled"] == np.ravel(texts).tolist()


def test_each_kind_of_relative_is_capped_in_order(convert, tmp_path):
    directory = {"B": ["b.example"], "A": [{"url": "a.example"}, {"url": "me.example"}], "Other": ["o.example"]}
    sites = ["a", "me", "b", "a", "o", "x", "y", "z", "b"]
    links = [(f"http://{site}.example/", {"me": "red", "o": "green"}.get(site, "blue")) for site in sites]
    options = {"directory": put(tmp_path / "dmoz.json", json.dumps(directory)), "categories": "B,A,C"}
    files = {"A/0.json": [page("me.example", links=links), page("you.example", "!", links[:4:-1])]}
    found = by_url(convert(files, max_relatives=2, **options))
    assert found["me.example"]["label"] == [1]
    assert found["me.example"]["labeled"] == [0, 1, 0, 1, 0, 0]
    assert found["me.example"]["unlabeled"] == np.ravel([embedded("red"), embedded("green")]).tolist()
    assert (found["you.example"]["la_len"], found["you.example"]["un_len"]) == ([1], [2])
    assert by_url(convert(files, max_relatives=0, **options))["me.example"]["unlabeled"] == []


def test_only_pages_in_the_computed_train_split_give_labels(convert):
    output = convert({"A/0.json": many("a", 60)})
    train = by_url(output, "train")
    assert 35 < len(train) < 58
    for url, found in by_url(output).items():
        linked = re.sub(r"\d+", lambda number: str(int(number[0]) + 1), url)
        assert found["la_len"] == [int(linked in train)] == [1 - found["un_len"][0]]


def test_copies_of_a_text_share_a_split_whatever_their_markup_or_length(convert):
    pages = [page(f"h{n}.example", f"<script>{n}</script><p>text number {n % 12} here") for n in range(60)]
    outputs = [convert({"A/0.json": pages}, split="train=0.5,test=0.5", html_len=length) for length in (1, 300)]
    train, test = ({int(url[1:-8]) % 12 for url in by_url(outputs[0], split)} for split in ("train", "test"))
    assert len(train) + len(test) == 12
    assert by_url(outputs[0], "test").keys() == by_url(outputs[1], "test").keys()


def test_hosts_stay_together(convert):
    pages = [page(f"http://h{n % 12}.example/{n}", str(n)) for n in range(60)]
    output = convert({"A/0.json": pages}, group_by="host", split="train=0.5,test=0.5")
    train, test = ({url.split("/")[2] for url in by_url(output, split)} for split in ("train", "test"))
    assert len(train) + len(test) == 12


def test_json_as_people_save_it_gives_the_same_bytes(convert, monkeypatch):
    pages = many("a", 40)
    clean = shard_bytes(convert({"A/0.json": pages}, "clean"))
    monkeypatch.setattr(json_files, "PART_BYTES", 500)
    indented = json.dumps(pages, indent="\t", ensure_ascii=False)
    forms = {
        "array": (json.dumps(pages, ensure_ascii=False), "utf-8"),
        "windows": (indented.replace("\n", "\r\n").encode("utf-8-sig"), "utf-8"),
        "lines": ("\n\n".join(json.dumps(one, ensure_ascii=False) for one in pages[::-1]), "utf-8"),
        "capitals": (indented.replace('"url"', '"URL"').replace('"r_html"', '"R_Html"'), "utf-8"),
        "exported": (unicodedata.normalize("NFD", indented).replace('"url": "', '"url": " '), "utf-8"),
        "wide": (indented.encode("utf-16"), "utf-16"),
    }
    for name, (text, encoding) in forms.items():
        assert shard_bytes(convert({"A/0.json": text}, name, encoding=encoding)) == clean, name
    packed = convert({"A/0.JSONL.gz": gzip.compress(forms["lines"][0].encode())}, "packed")
    assert by_url(packed).keys() == {one["url"] for one in pages}


def test_bad_pages_are_rejects_with_their_lines(convert, monkeypatch):
    monkeypatch.setattr(json_files, "PART_BYTES", 500)
    lines = [json.dumps(one) for one in many("a", 30)]
    lines[4], lines[17] = lines[4][:30], json.dumps({"id": 17, "url": "x.example"})
    lines[20], lines[29] = json.dumps(page("x.example", relatives=[{"url": "y.example"}])), "7"
    files = {"A/0.jsonl": "\n".join(lines), "A/cut.json": json.dumps(many("b", 2))[:-1], "loose.json": "{}"}
    files |= {"A/empty.json": "", "A/none.json": "[]", "B/0.json": many("c", 3), "A/not.json.gz": "text"}
    output = convert(files, max_rejects=11, categories="A", salvage=True)
    assert [(reject["source"], reject["line"], reject["reason"]) for reject in read_rejects(output)] == [
        ("A/0.jsonl", 5, "bad_json"),
        ("A/0.jsonl", 18, "missing_field"),
        ("A/0.jsonl", 21, "missing_field"),
        ("A/0.jsonl", 30, "not_an_object"),
        ("A/cut.json", 1, "truncated"),
        ("A/empty.json", None, "empty"),
        ("A/not.json.gz", None, "bad_gzip"),
        *[("B/0.json", 1, "unknown_label")] * 3,
        ("loose.json", 1, "no_category"),
    ]
    assert len(read_examples(output)) == 28


@pytest.mark.parametrize(
    ("files", "options", "error", "message"),
    [
        ({"A/0.json": '[{"url": "é"}]'.encode("cp1252")}, {}, DataError, "--encoding"),
        ({"A/0.json": json.dumps(many("a", 9))[:-40]}, {"max_rejects": 99}, DataError, "cannot be counted.*--salvage"),
        ({"A/0.json": "[{}]".encode("utf-16-le")}, {}, DataError, "--encoding"),
        ({f"{top}/A/0.json": many(top, 1) for top in ("train", "test", "more")}, {}, DataError, "--exclude 'more/"),
        ({"A/0.json": many("a", 1)}, {"directory": '{"Z": []}'}, DataError, "shares no category"),
        ({"A/0.json": many("a", 1)}, {"directory": '{"A": [{"link": "x"}]}'}, DataError, "entry 1 of 'A' has no url"),
        ({"A/0.json": many("a", 1)}, {"directory": '{"A": ['}, DataError, "is not JSON"),
        ({"A/0.json": many("a", 1)}, {"html_len": 10**9}, UsageError, "lower --html-len"),
        ({"A/0.json": many("a", 1)}, {"categories": ""}, DataError, "lists no category"),
        ({"A/0.json": many("a", 1)}, {"categories": "A\na"}, UsageError, "twice"),
    ],
)
def test_mistakes_are_explained(convert, tmp_path, files, options, error, message):
    options = {
        name: put(tmp_path / name, value) if isinstance(value, str) else value for name, value in options.items()
    }
    with pytest.raises(error, match=message):
        convert(files, **options)


@pytest.mark.parametrize(
    ("url", "site"),
    [
        ("https://user:word@WWW.A.example.:443/One/two?x#y", ("a.example", "one")),
        (" a.example?x=/y", ("a.example", "")),
        ("//a.example:8080//%7Eann", ("a.example:8080", "~ann")),
        ("http://a.example/mail@b.example", ("a.example", "mail@b.example")),
        ("../up/x", ("base.example", "up")),
        ("about.html", ("base.example", "dir")),
        ("#top", ("base.example", "dir")),
        ("mailto:ann@a.example", None),
        ("javascript:void(0)", None),
    ],
)
def test_addresses_are_reduced_to_sites(url, site):
    assert locate(url, "http://base.example/dir/page") == site


def test_the_inputs_own_splits_are_kept(convert, build, tmp_path):
    files = {f"{top}/{kind}/0.json": [page(f"{top}.{kind}", top + kind)] for top in ("train", "eval") for kind in "AB"}
    roots = [tmp_path / "html/train", tmp_path / "html/eval"]
    for output in (convert(files), build("webpages", roots, vectors=tmp_path / "vectors.txt", html_len=3)):
        assert read_json(output, "vocab/label.json") == ["A", "B"]
        assert set(by_url(output, "val")) == {"eval.A", "eval.B"}


def test_categories_may_sound_like_splits(convert):
    names = ["bullet_train", "project_dev"]
    output = convert({f"{name}/2020/0.json": [page(name)] for name in names})
    assert read_json(output, "vocab/label.json") == names


@pytest.mark.real_data
def test_real_glove_rows(convert, real_data):
    rows = [line.split(b" ") for line in (real_data / "glove.6B.50d.txt").read_bytes().splitlines()]
    matrix = np.array([row[1:] for row in rows], np.float32)
    [found] = read_examples(convert({"A/0.json": [page("a", "The zzz")]}, vectors=real_data / "glove.6B.50d.txt"))
    expected = [matrix[0], matrix.mean(0), matrix.mean(0)]
    np.testing.assert_allclose(np.frombuffer(found["target"][0], "<f4").reshape(3, 50), expected, atol=1e-5)
