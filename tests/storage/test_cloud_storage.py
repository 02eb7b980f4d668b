"""The two object stores keep the contract of transforms/storage/base.py."""

import collections
import io
import random
import sys
import threading

import pytest

from tests.support.cloud import BUCKET, PAGE_SIZE
from transforms import storage
from transforms.errors import DataError, StoreError, UsageError
from transforms.storage import objects

DENIED = {
    "gs": (403, b"someone does not have storage.objects.get access to the Google Cloud Storage object."),
    "s3": (403, b"<Error><Code>AccessDenied</Code></Error>"),
}
NOT_ABOUT_THE_FILE = {
    "gs": (403, b"The billing account for the owning project is disabled in state closed"),
    "s3": (403, b"<Error><Code>RequestTimeTooSkewed</Code></Error>"),
}


@pytest.fixture
def store(folder):
    return storage.store_for(folder)


def names_in(folder, *bounds):
    pages = list(storage.store_for(folder).list_folder(folder, *bounds))
    return sorted(name for page in pages for name in page.files + [f"{name}/" for name in page.folders])


def test_listing_joins_pages_and_gives_the_same_stats_as_stat(store, folder):
    files = [f"{number:02}.txt" for number in range(2 * PAGE_SIZE + 1)]
    for name in [*files, "sub/a", "sub/deep/b", "z/c"]:
        storage.write(f"{folder}/{name}", name.encode())
    storage.write(f"{folder}-sibling/x", b"")

    pages = list(store.list_folder(folder + "/"))

    assert len(pages) == 3
    assert names_in(folder) == [*files, "sub/", "z/"]
    assert pages[1].stats == [store.stat(f"{folder}/{name}") for name in pages[1].files]


@pytest.mark.parametrize("stem", ["", "IMG_2024_"])
def test_ranges_between_cut_points_cover_a_folder_once(store, folder, stem):
    rng = random.Random(stem)
    names = {
        stem + "".join(rng.choices("ab.é", k=rng.randint(1, 4))) + rng.choice(["x", "x", "x/x"]) for _ in range(40)
    }
    for name in names | {stem + "a", stem + "b"}:
        storage.write(f"{folder}/{name}", b"")
    everything = names_in(folder)
    after = everything[3]

    points = store.cut_points(folder, after, 4)
    parts = [names_in(folder, *bounds) for bounds in zip([after, *points], [*points, None], strict=True)]

    assert [name for part in parts for name in part] == everything[4:]
    assert max(map(len, parts)) < len(everything) / 3


def test_names_are_literal(store, folder):
    names = ["a[1].jpg", "a1.jpg", "*", "50% +off?#.png", "%41", "café", "café"]
    for name in names:
        storage.write(f"{folder}/{name}", name.encode())
    store.delete_many([f"{folder}/a[1].jpg", f"{folder}/*", f"{folder}/never-there"])

    assert names_in(folder) == sorted(set(names) - {"a[1].jpg", "*"})
    assert all(storage.read(f"{folder}/{name}") == name.encode() for name in names_in(folder))


def test_missing_things(server, store, folder):
    storage.write(f"{folder}/file", b"x")

    assert storage.is_folder(folder) and storage.is_folder(f"{server.scheme}://{BUCKET}")
    assert not storage.is_folder(f"{folder}/file") and not storage.is_folder(f"{folder}/fi")
    assert not storage.is_folder(f"{server.scheme}://no-such-bucket")
    assert storage.stat(folder) is None and storage.stat(f"{server.scheme}://{BUCKET}") is None
    assert storage.read_json(f"{folder}/none.json") is None
    with pytest.raises(FileNotFoundError, match="nothing"):
        list(store.list_folder(f"{folder}/nothing"))


def test_the_stamp_changes_with_the_content(store, folder):
    storage.write(f"{folder}/file", b"one")
    before = store.stat(f"{folder}/file")
    storage.write(f"{folder}/file", b"two")
    after = store.stat(f"{folder}/file")
    assert before.size == after.size == 3 and before.stamp != after.stamp


def test_ranges_and_streams_agree_with_bytes_in_memory(store, folder, monkeypatch):
    monkeypatch.setattr(objects, "_STREAM_BUFFER_BYTES", 64)
    rng = random.Random(0)
    data, path = rng.randbytes(500), f"{folder}/file"
    storage.write(path, memoryview(data))
    storage.write(f"{folder}/empty", b"")

    assert storage.read(f"{folder}/empty") == storage.read(f"{folder}/empty", 0, 9) == b""
    for offset, length in [(0, 1), (0, 0), (499, 9), (500, 1), (900, 1), (7, 300)]:
        assert storage.read(path, offset, length) == data[offset : offset + length]
    assert storage.read(path, 123) == data[123:]
    with store.open(path) as stream:
        model = io.BytesIO(data)
        for _ in range(15):
            move = rng.choice([(rng.randrange(520), 0), (-rng.randrange(500), 2), (5, 1)])
            length = rng.choice([-1, 1, 200])
            assert (stream.seek(*move), stream.read(length)) == (model.seek(*move), model.read(length))


def test_a_large_file_goes_up_in_parts(store, folder):
    data = random.Random(0).randbytes(1 << 20) * 17
    storage.write(f"{folder}/a", data)
    store.move_many([(f"{folder}/a", f"{folder}/b")])
    assert storage.read(f"{folder}/b") == data


def test_a_failed_write_leaves_the_old_object(store, folder):
    storage.write(f"{folder}/file", b"old")
    with pytest.raises(KeyError), store.create(f"{folder}/file") as file:
        file.write(b"new")
        raise KeyError
    assert storage.read(f"{folder}/file") == b"old"


def test_moves_can_be_repeated(store, folder):
    storage.write(f"{folder}/_work/a", b"new")
    storage.write(f"{folder}/a", b"old")
    for _ in range(2):
        store.move_many([(f"{folder}/_work/a", f"{folder}/a")])
        assert names_in(folder) == ["a"] and storage.read(f"{folder}/a") == b"new"
    assert store.move_many([(f"{folder}/_work/b", f"{folder}/b")]) == [f"{folder}/b"]


def test_delete_tree_takes_every_page_and_no_neighbour(store, folder):
    for name in [*(f"_work/{n % 3}/{n}" for n in range(PAGE_SIZE + 3)), "_work2/x", "_workbook"]:
        storage.write(f"{folder}/{name}", b"")
    store.delete_tree(f"{folder}/_work")
    assert names_in(folder) == ["_work2/", "_workbook"]


def test_small_reads_overlap_on_reused_connections(server, store, folder):
    storage.write(f"{folder}/file", bytes(range(256)))
    together = threading.Barrier(objects.REQUESTS_AT_ONCE, timeout=120)
    server.reset()
    server.intercept = lambda method, path: together.wait() and None
    count = 3 * objects.REQUESTS_AT_ONCE

    assert list(store.read_many((f"{folder}/file", n, 1, None) for n in range(count))) == [
        bytes([n]) for n in range(count)
    ]
    assert not together.broken
    assert server.connections <= objects.REQUESTS_AT_ONCE


def test_read_ahead_is_bounded_by_bytes(store, folder, monkeypatch):
    monkeypatch.setattr(objects, "_READ_AHEAD_BYTES", 30)
    storage.write(f"{folder}/file", bytes(10))
    spans = iter([(f"{folder}/file", 0, 10, None)] * 5)
    results = store.read_many(spans)
    next(results)
    assert len(list(spans)) == 1
    list(results)


@pytest.mark.parametrize("fault", [(503, b""), "drop", "cut"])
def test_passing_faults_are_retried(server, store, folder, fault):
    tries = collections.Counter()

    def fail_first_try(method, path):
        tries[method, path] += 1
        return fault if tries[method, path] == 1 and (fault != "cut" or method == "GET") else None

    server.intercept = fail_first_try
    storage.write(f"{folder}/a", b"0123456789")
    assert names_in(folder) == ["a"]
    assert list(store.read_many([(f"{folder}/a", 0, 10, None)])) == [b"0123456789"]


def test_only_a_missing_or_forbidden_file_is_a_value(server, store, folder):
    storage.write(f"{folder}/fine", b"x")
    server.intercept = lambda method, path: DENIED[server.scheme] if "secret" in path else None

    gone, secret, fine = store.read_many((f"{folder}/{name}", 0, 1, None) for name in ["gone", "secret", "fine"])

    assert (type(gone), type(secret), fine) == (FileNotFoundError, PermissionError, b"x")
    server.intercept = lambda method, path: NOT_ABOUT_THE_FILE[server.scheme]
    with pytest.raises(StoreError, match="fine"):
        list(store.read_many([(f"{folder}/fine", 0, 1, None)]))


def test_an_outage_is_a_failure_of_the_store(server, folder, monkeypatch):
    from transforms.storage import gcs, s3

    monkeypatch.setattr(gcs, "RETRY", gcs.RETRY.with_timeout(0.2))
    monkeypatch.setattr(s3, "ATTEMPTS", 1)
    store = gcs.GcsStore() if server.scheme == "gs" else s3.S3Store()
    for fault in [(503, b""), "drop"]:
        server.intercept = lambda method, path, fault=fault: fault
        with pytest.raises(StoreError):
            list(store.read_many([(f"{folder}/file", 0, 1, None)]))


@pytest.mark.parametrize("server", ["gs"], indirect=True)
def test_an_object_that_the_service_would_unzip_is_refused(server, store, folder):
    server.intercept = lambda method, path: (200, b"zipped", {"Content-Encoding": "gzip"})
    assert storage.read(f"{folder}/rows.csv.gz") == b"zipped"
    with pytest.raises(DataError, match="Content-Encoding"):
        storage.read(f"{folder}/rows.csv")


def test_folder_markers_are_no_files_and_double_slashes_are_refused(store, folder, monkeypatch):
    prefix = folder.split("/", 3)[3] + "/"
    marker = objects.Page([(prefix, storage.Stat(0, 0))], [])
    monkeypatch.setattr(store, "_list", lambda *args: [marker])
    assert names_in(folder) == []
    marker.prefixes.append(prefix + "/")
    with pytest.raises(DataError, match="two slashes"):
        names_in(folder)


@pytest.mark.parametrize(("scheme", "module", "extra"), [("gs", "gcs", "gcp"), ("s3", "s3", "aws")])
def test_a_missing_extra_is_named(scheme, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, f"transforms.storage.{module}", None)
    storage._object_store.cache_clear()
    with pytest.raises(UsageError, match=rf"pip install '\.\[{extra}\]'"):
        storage.read(f"{scheme}://bucket/file")
