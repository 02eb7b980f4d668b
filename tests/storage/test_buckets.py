"""What a real bucket brings: other writers, narrow permissions, objects that are replaced, and slow links."""

import concurrent.futures
import os
import re
import time

import numpy as np
import pytest

import beam_jobs
from tests.storage.test_cloud_storage import DENIED
from tests.support import put, read_json, run_job, snapshot
from transforms import storage
from transforms.core.checksums import entry_of, missing_files
from transforms.errors import DataError, ShardwrightError, UsageError
from transforms.formats.word_vectors import read_words
from transforms.stages.publish import reports, transform
from transforms.storage import lease, mirror, objects
from transforms.storage.lease import Lease


@pytest.fixture
def options(server, folder, tmp_path):
    return server.upload_case("images", tmp_path / "upload/input") | {"output": folder, "workers": 1}


def test_of_many_writers_at_once_one_gets_the_lease(folder):
    def compete(own):
        try:
            own.acquire()
        except ShardwrightError as error:
            assert "another run" in str(error) and own.path in str(error)
            return None
        return own

    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        [winner] = filter(None, threads.map(compete, [Lease(folder) for _ in range(8)]))
    Lease(folder).release()
    winner.renew()
    winner.release()
    assert not storage.is_folder(folder)


def test_a_dead_writers_lease_ends_and_a_living_ones_does_not(folder, monkeypatch):
    monkeypatch.setattr(lease, "LOCAL_SECONDS", 6)
    first, second = Lease(folder, 6), Lease(folder)
    first.acquire()
    with first.kept_alive(), pytest.raises(ShardwrightError, match="another run"):
        second.acquire()
    monkeypatch.setattr(lease.time, "time", lambda now=time.time: now() + 5.5)
    second.acquire()
    with pytest.raises(ShardwrightError, match="lost its lease"):
        first.renew()


@pytest.mark.slow
def test_a_second_writer_is_refused_and_one_that_lost_its_lease_publishes_nothing(server, options, monkeypatch):
    other, stage_reports = Lease(options["output"]), reports.stage_reports
    other.acquire()
    with pytest.raises(ShardwrightError, match="another run"):
        run_job("images", **options)
    other.release()
    run_job("images", **options)
    before = server.snapshot(options["output"])

    def overtaken(*arguments):
        storage.store_for(other.path).delete_many([other.path])
        other.acquire()
        return stage_reports(*arguments)

    monkeypatch.setattr(transform, "stage_reports", overtaken)
    with pytest.raises(ShardwrightError, match="lost its lease"):
        run_job("images", **options, seed=1, overwrite=True)
    assert before.items() <= server.snapshot(options["output"]).items()
    other.renew()


@pytest.mark.slow
def test_a_stalled_run_that_lost_its_lease_spares_the_next_runs_data_set(server, options, monkeypatch):
    prepare, published = transform.Switch.prepare, {}

    def stalled(build, *arguments):
        switch = prepare(build, *arguments)
        monkeypatch.setattr(transform.Switch, "prepare", prepare)
        build.workspace.store.delete_many([build.workspace.lease.path])
        beam_jobs.run("images", **options, seed=1, overwrite=True)
        published.update(server.snapshot(options["output"]))
        return switch

    monkeypatch.setattr(transform.Switch, "prepare", stalled)
    with pytest.raises(ShardwrightError, match="lost its lease"):
        run_job("images", **options)
    assert "manifest.json" in published
    assert server.snapshot(options["output"]) == published


def test_a_read_is_pinned_to_the_listed_object(folder):
    path, store = f"{folder}/rows.csv", storage.store_for(folder)
    storage.write(path, b"old rows")
    listed, stream = storage.stat(path), store.open(path)
    assert list(storage.read_many([path], [4], [4], [listed.stamp])) == [b"rows"]
    storage.write(path, b"new rows")
    assert isinstance(next(storage.read_many([path], [4], [4], [listed.stamp])), FileNotFoundError)
    with pytest.raises(FileNotFoundError, match="Changed while"):
        stream.read()
    store.delete_if_unchanged(path, listed.stamp)
    assert storage.read(path) == b"new rows"


@pytest.mark.slow
def test_a_denied_object_is_read_once_access_is_granted(server, options, tmp_path):
    def found(**more):
        return run_job("images", **options | more)["inputs"]["written"]

    server.intercept = lambda method, path: (
        DENIED[server.scheme] if "bee/2.png" in path and "prefix=" not in path else None
    )
    with pytest.raises(DataError, match="permission denied"):
        found()
    assert found(max_rejects=2) == found(max_rejects=2) == 29
    with pytest.raises(DataError, match="permission denied"):
        found(overwrite=True)
    server.reset()
    with pytest.raises(UsageError, match="--overwrite"):
        found(max_rejects=2)
    assert found(overwrite=True) == 30


@pytest.mark.slow
def test_permissions_on_what_is_below_the_prefixes_are_enough(server, options):
    """As with `photos/*`: the key `photos` is refused, and so is a listing that does not start with `photos/`."""
    keys = "|".join(options[name].split("/", 3)[3] for name in ("input", "output"))
    server.intercept = lambda _, path: DENIED[server.scheme] if re.search(rf"({keys})($|[?&])", path) else None
    assert run_job("images", **options)["inputs"]["written"] == 30


def test_a_refusal_hides_no_missing_object_and_no_other_cause(server, folder):
    storage.write(f"{folder}/there", b"x")
    server.intercept = lambda _, path: None if "prefix=" in path else DENIED[server.scheme]
    assert storage.stat(f"{folder}/the") is None
    with pytest.raises(PermissionError):
        storage.stat(f"{folder}/there")


def test_many_files_are_checked_by_listing_them(server, folder, monkeypatch):
    monkeypatch.setattr("transforms.core.checksums._STATS_FOR_A_LISTING", 1)
    entries = [entry_of(name, b"abc") for name in ("a/1", "a/2", "a/3", "b/1")]
    storage.write(f"{folder}/a/1", b"abc")
    storage.write(f"{folder}/a/2", b"ab")
    assert missing_files(folder, entries) == entries[1:]


def test_the_processes_of_a_machine_share_one_copy_of_the_word_vectors(server, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    vectors = [read_words(str(put(tmp_path / "v.txt", "a 1 2\nb 3 6\n")), folder).vectors for _ in range(3)]
    assert vectors[0].matrix.tolist() == [[1, 2], [3, 6], [2, 4]]
    server.reset()
    assert np.array_equal(vectors[1].matrix, vectors[0].matrix) and not server.requests
    [copy] = [path for path in tmp_path.glob("shardwright-*/*") if path.suffix != ".lock"]
    copy.write_bytes(bytes(24))
    assert vectors[2].matrix.tolist() == [[1, 2], [3, 6], [2, 4]]
    mirror.delete_copies(folder)
    assert os.listdir(tmp_path) == ["v.txt"]


@pytest.mark.parametrize("server", ["gs"], indirect=True)
def test_an_upload_gets_time_for_a_slow_link(server, folder, monkeypatch):
    from transforms.storage import gcs

    http, sent = storage.store_for(folder)._client._http, []
    request = http.request

    def noting(method, url, data=None, **more):
        sent.append((len(data or b""), more["timeout"]))
        return request(method, url, data=data, **more)

    monkeypatch.setattr(http, "request", noting)
    storage.write(f"{folder}/shard", bytes(gcs.UPLOAD_CHUNK_BYTES + 5))
    assert max(size for size, _ in sent) == gcs.UPLOAD_CHUNK_BYTES
    assert all(8 * size / seconds < 250_000 for size, seconds in sent)
    assert storage.stat(f"{folder}/shard").size == gcs.UPLOAD_CHUNK_BYTES + 5


@pytest.mark.slow
@pytest.mark.parametrize("server", ["s3"], indirect=True)
def test_copies_stay_within_the_connection_pool(server, folder, monkeypatch, caplog):
    from transforms.storage import s3

    monkeypatch.setattr(s3._ONE_CONNECTION, "multipart_chunksize", 5 << 20)
    moves = [(f"{folder}/old/{n}", f"{folder}/new/{n}") for n in range(objects.REQUESTS_AT_ONCE)]
    for source, _ in moves:
        storage.write(source, bytes(11 << 20))
    server.reset()
    assert storage.store_for(folder).move_many(moves) == []
    assert "pool is full" not in caplog.text and server.connections <= objects.REQUESTS_AT_ONCE


@pytest.mark.slow
def test_workers_share_the_moves_of_a_png_tree(server, folder, tmp_path, monkeypatch):
    from tests.support.cases import CASES

    options = CASES["segmentation"](tmp_path / "in") | {"format": "png", "workers": 1}
    move, moved = transform.move_into_place, []
    monkeypatch.setattr(transform, "_MOVES_AT_ONCE", 10)
    monkeypatch.setattr(transform, "_move_and_commit", None)
    monkeypatch.setattr(transform, "move_into_place", lambda build, some: moved.append(len(some)) or move(build, some))
    run_job("segmentation", output=folder, **options)
    monkeypatch.undo()
    run_job("segmentation", output=tmp_path / "out", **options)
    assert server.snapshot(folder) == snapshot(tmp_path / "out")
    assert max(moved) == 10 and sum(moved) == len(read_json(tmp_path / "out", "manifest.json")["files"])
