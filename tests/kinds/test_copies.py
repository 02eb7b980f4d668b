"""The search for copies, as plain functions."""

import collections
import os

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from tests.support import put
from tests.support.pictures import COPIES, opened, photo, saved, with_text
from transforms import columns as col
from transforms.core.batch import concat
from transforms.core.regroup import split_by_key
from transforms.formats.images.prepare import open_image
from transforms.formats.images.tones import USUAL
from transforms.hashing import hash_bytes, hash_each
from transforms.kinds.copies import candidates, confirm, neighbours, signature
from transforms.kinds.copies.links import Links, link_examples
from transforms.kinds.copies.sets import connected
from transforms.kinds.images.measure import Measurements


def scanned(folder, files, **columns):
    measurements, contents = Measurements(len(files)), list(map(hash_bytes, files.values()))
    for row, data in enumerate(files.values()):
        source = open_image(data)
        source.prove()
        measurements.add(row, source.upright_size, source.miniature())
    keys = [name.encode() for name in files]
    paths = [os.fsencode(put(folder / name, data)) for name, data in files.items()]
    table = {"key": keys, "path": paths, "size": list(map(len, files.values())), col.SOURCE: keys}
    table |= {col.CONTENT: np.array(contents, np.uint64), col.ID: hash_each(keys)}
    return measurements.added_to(pa.table(table | columns), contents)


def linked(examples, partitions=1, drop=False):
    parts = split_by_key(*candidates.partition_examples(examples, partitions, drop)).values()
    found = [confirm.confirm_copies(table, USUAL) for part in parts for table in candidates.find_candidates(part)]
    links = link_examples(concat(found), drop) if found else Links()
    return pa.table({"key": examples["key"].cast(pa.string())} | links.columns(examples))


def sets_of(table, column=col.COPY_SET):
    sets = collections.defaultdict(set)
    for row in table.to_pylist():
        sets[row[column]].add(row["key"])
    return sorted(sorted(names) for names in sets.values() if len(names) > 1)


def dropped(table):
    return set(table.filter(table[col.SKIP].is_valid())["key"].to_pylist())


def with_copies(seeds, kinds=COPIES):
    originals = {seed: saved(photo(seed)) for seed in seeds}
    files = {f"{seed}/original.jpg": data for seed, data in originals.items()}
    return files | {f"{seed}/{kind}": COPIES[kind](data) for seed, data in originals.items() for kind in kinds}


@pytest.mark.parametrize("kind", COPIES)
def test_each_kind_of_copy_is_found(tmp_path, kind):
    found = sets_of(linked(scanned(tmp_path, with_copies(range(8), [kind]))))
    assert found == [sorted([f"{seed}/original.jpg", f"{seed}/{kind}"]) for seed in range(8)]


def test_sets_depend_on_neither_order_nor_partitions(tmp_path):
    examples = scanned(tmp_path, with_copies(range(6), ["trailer.jpg", "quality60.jpg", "lossy.webp", "half.jpg"]))
    whole = linked(examples).sort_by("key")
    assert list(map(len, sets_of(whole))) == [5] * 6
    shuffled = examples.take(np.random.default_rng(0).permutation(len(examples)))
    assert linked(shuffled, partitions=7).sort_by("key") == whole


def noisy(picture, seed):
    noise = np.random.default_rng(seed).normal(0, 2, (picture.height, picture.width, 1))
    return Image.fromarray((np.asarray(picture) + noise).clip(0, 255).astype(np.uint8))


def with_dot(picture, place):
    picture = picture.copy()
    picture.putpixel(divmod(place, 16), (250, 250, 250))
    return picture


def faint(seed):
    return photo(seed).point(lambda level: level // 40)


PAPER = Image.new("RGB", (400, 500), "white")
DIFFERENT = {
    "captchas": lambda n: saved(with_text(photo(0, (120, 40)), "ab3d" + "ceo08ilj"[n]), quality=60 + n),
    "forms": lambda n: saved(with_text(PAPER, f"Total 1,20{n}", 14), quality=70 + n),
    "frames of a still camera": lambda n: saved(noisy(photo(0), n)),
    "one pixel": lambda n: saved(with_dot(PAPER, n), "PNG"),
    "dark": lambda n: saved(faint(n), quality=90 + n),
    "plain colours": lambda n: saved(Image.new("L", (40 + n, 40), 100 + n), "PNG"),
    "hues": lambda n: saved(Image.merge("YCbCr", [photo(0).convert("L"), *photo(n).split()[:2]]), quality=90 + n),
}


@pytest.mark.parametrize("kind", DIFFERENT)
def test_different_pictures_stay_apart(tmp_path, kind, monkeypatch):
    examples = scanned(tmp_path, {f"{n}.jpg": DIFFERENT[kind](n) for n in range(8)})
    assert sets_of(linked(examples)) == []
    # The pixels alone must tell them apart, too.
    for module in (neighbours, confirm):
        monkeypatch.setattr(module, "tolerances", lambda one, other: np.full(len(one.sizes), 1000.0))
    assert sets_of(linked(examples)) == []


def test_a_slow_change_does_not_link_its_ends(tmp_path):
    files = {f"{n:02}.jpg": saved(Image.blend(photo(0), photo(1), n / 150), quality=60 + n) for n in range(40)}
    spans = [int(names[-1][:2]) - int(names[0][:2]) for names in sets_of(linked(scanned(tmp_path, files)))]
    assert 0 < max(spans) < 20


def test_lossless_copies_are_found_across_the_clusters_of_a_crowd(tmp_path, monkeypatch):
    monkeypatch.setattr(candidates, "_LARGEST_CLUSTER", 4)
    paper = Image.new("RGB", (64, 64), "white")
    files = {f"{n:02}.{kind}": saved(with_dot(paper, n), kind) for n in range(30) for kind in ("bmp", "png")}
    assert sets_of(linked(scanned(tmp_path, files))) == [[f"{n:02}.bmp", f"{n:02}.png"] for n in range(30)]


@pytest.mark.parametrize("spread", [0, 2])
def test_nearly_equal_signatures_give_few_pairs_each(spread, monkeypatch):
    monkeypatch.setattr(neighbours, "_COMPARISONS", 1)
    signatures = np.random.default_rng(0).integers(0, spread + 1, (20_000, signature.LENGTH), np.int16)
    signatures[:, -1] = signature.LOSSY
    pairs = neighbours.close_pairs(neighbours.Pictures(signatures, np.full((20_000, 2), 64, np.int32)))
    assert 19_999 <= len(pairs.firsts) <= 8 * 20_000
    places, clusters = candidates._clusters(20_000, pairs)
    assert len(places) == 20_000 and np.bincount(clusters).max() <= 128


def test_close_signatures_share_a_region():
    rng = np.random.default_rng(0)
    one = rng.integers(-4000, 4000, (5000, 3))
    found = [collections.defaultdict(set), collections.defaultdict(set)]
    for of_row, signatures in zip(found, (one, one + rng.integers(-128, 129, one.shape)), strict=True):
        for rows, hashes in neighbours.regions(signatures):
            for row, region in zip(rows, hashes, strict=True):
                of_row[row].add(region)
    assert all(found[0][row] & found[1][row] for row in range(5000))


@pytest.mark.parametrize("seed", range(20))
def test_sets_are_closed(seed):
    firsts, seconds = np.random.default_rng(seed).integers(0, 60, (2, 5 * seed))
    expected = np.arange(60)
    for one, other in zip(firsts, seconds, strict=True):
        both = expected[[one, other]]
        expected[expected == both.max()] = both.min()
    assert np.array_equal(connected(60, firsts, seconds), expected)


def test_measures_are_those_of_the_picture(tmp_path):
    files = {"a.jpg": saved(photo(0, (403, 301))), "b.png": saved(photo(1, (403, 301)).convert("L"), "PNG")}
    for data, found in zip(files.values(), col.matrix(scanned(tmp_path, files), col.MEASURED), strict=True):
        pixels = np.asarray(opened(data))
        assert found == pytest.approx([403, 301, *pixels.mean((0, 1)), *pixels.std((0, 1))], abs=2)


def test_groups_that_share_a_picture_are_joined(tmp_path):
    files = with_copies(range(2), ["quality60.jpg"]) | {f"alone{n}.jpg": saved(photo(10 + n)) for n in range(3)}
    groups = {"0/original.jpg": 1, "0/quality60.jpg": 2, "1/original.jpg": 2, "1/quality60.jpg": None}
    groups |= {"alone0.jpg": 1, "alone1.jpg": 4, "alone2.jpg": None}
    for n in range(11):
        files[f"cover{n}.png"], groups[f"cover{n}.png"] = saved(photo(20), "PNG"), 100 + n
    for n in range(2):
        files[f"blank{n}.png"], groups[f"blank{n}.png"] = saved(PAPER, "PNG"), 200 + n
    examples = scanned(tmp_path, files, _group=pa.array([groups[name] for name in files], pa.uint64()))
    table = linked(examples)
    assert sets_of(table, col.JOINED) == [sorted([*with_copies(range(2), ["quality60.jpg"]), "alone0.jpg"])]
    units = dict(zip(files, table[col.JOINED].to_pylist(), strict=True))
    assert (units["alone1.jpg"], units["alone2.jpg"]) == (4, hash_bytes(files["alone2.jpg"]))
    after_dropping = sets_of(linked(examples, drop=True), col.JOINED)  # nothing is shared any more
    assert after_dropping == [["0/original.jpg", "alone0.jpg"], ["0/quality60.jpg", "1/original.jpg"]]


def test_roboflow_siblings_are_one_set_and_leave_only_train(tmp_path):
    names = ["train/cat/a", "train/cat/a", "test/cat/a", "train/dog/a", "train/cat/b", "train/cat/b", "train/cat/ab"]
    files = {f"{name}_jpg.rf.{n:032x}.jpg": saved(photo(n)) for n, name in enumerate(names)}
    given, labels = ([name.split("/")[part] for name in names] for part in (0, 1))
    table, keys = linked(scanned(tmp_path, files, _given=given, _label=labels), 3, drop=True), list(files)
    assert sets_of(table) == [sorted(keys[:3]), keys[4:6]]
    assert dropped(table) == set(keys[:2])


def test_the_copy_that_is_kept_is_held_out_or_else_the_largest(tmp_path):
    files = with_copies(range(2), ["half.jpg", "quality60.jpg"])
    files["1/twin.jpg"] = files["1/original.jpg"]
    given = [{"0/half.jpg": "test", "0/quality60.jpg": "val"}.get(name, "train") for name in files]
    table = linked(scanned(tmp_path, files, _given=given), drop=True)
    assert set(files) - dropped(table) == {"0/half.jpg", "1/original.jpg"}


def test_flat_colours_that_differ_by_one_level_are_not_merged(tmp_path):
    shapes = {"a.png": (50, 10), "b.png": (57, 11), "c.png": (100, 10)}
    files = {name: saved(Image.new("RGB", (side, side), (red, 10, 12)), "PNG") for name, (side, red) in shapes.items()}
    assert sets_of(linked(scanned(tmp_path, files))) == [["a.png", "c.png"]]
