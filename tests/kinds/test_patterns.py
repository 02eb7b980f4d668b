"""The pattern language, and the overview of a listing."""

import os
import random

import pyarrow as pa
import pytest

from transforms.kinds.layouts.file_layout import FileLayout
from transforms.kinds.layouts.matching import PATTERN, is_excluded, match_patterns
from transforms.kinds.layouts.overview import group_files, merge_groups
from transforms.kinds.layouts.patterns import escape, parse


def listing(*keys):
    return pa.table(
        {"root": pa.array([0] * len(keys), pa.int16()), "key": list(map(os.fsencode, keys)), "size": [1] * len(keys)}
    )


def captured(pattern, key):
    found = {name: values[0].as_py() for name, values in match_patterns([pattern], listing(key), ["/d/cats"]).items()}
    return None if found.pop(PATTERN) is None else {name: os.fsdecode(value) for name, value in found.items()}


@pytest.mark.parametrize(
    ("pattern", "key", "captures"),
    [
        ("{label}/**", "cat/kittens/1.jpg", {"label": "cat"}),
        ("{label}/", "cat/kittens/1.jpg", {"label": "cat"}),
        ("**/{label}/*", "cat/kittens/1.jpg", {"label": "kittens"}),
        ("*/{label}/{name}.jpg", "a/arena/hockey/1.JPG", {"label": "arena/hockey", "name": "1"}),
        ("{label}_*", "shiba_inu_12.jpg", {"label": "shiba_inu"}),
        ("{label}_*", "sub/ab_1.jpg", None),
        ("{label}.*", "a.b.png", {"label": "a.b"}),
        ("{label}.*", "no suffix", {"label": "no suffix"}),
        ("../{label}/*", "1.jpg", {"label": "cats"}),
        ("images/{name}.{jpg,png}", "images/city/a.png", {"name": "city/a"}),
        ("images/{name}.{jpg,png}", "images/a.gif", None),
        ("{name}/images/{name}.png", "case7/images/a.png", {"name": "case7/a"}),
        ("{name}/images/{name}.png", "case7/images/case7.png", {"name": "case7"}),
        ("./extra/*{split=train}", "extra/1.jpg", {"split": "train"}),
        ("caf\u00e9/{group}-*", "cafe\u0301/p1-2.jpg", {"group": "p1"}),
        ("a [1]+/*", "a [1]+/new\nline.png", {}),
        ("*.png", "a/1.png", None),
    ],
)
def test_what_a_pattern_captures(pattern, key, captures):
    assert captured(pattern, key) == captures


@pytest.mark.parametrize("pattern", ["{class}/*", "{label/*", "a}/*", "/data/{label}/*", "gs://b/*", "{split=}"])
def test_a_faulty_pattern_is_refused(pattern):
    with pytest.raises(ValueError, match=r"\{label\}"):
        parse(pattern)


def test_an_escaped_name_matches_only_itself():
    choose = random.Random(0)
    names = {"".join(choose.choices("a*{},.\\[]()|+?$^é \n\udcff=", k=choose.randint(1, 5))) for _ in range(150)}
    names = sorted(name for name in names if name.strip("."))
    for name in names:
        found = match_patterns([escape(name) + "/*"], listing(*(f"{other}/x" for other in names)), ["/d"])[PATTERN]
        assert [other for other, hit in zip(names, found.to_pylist(), strict=True) if hit == 0] == [name]


@pytest.mark.parametrize(
    ("glob", "excluded"),
    [("raw", [0, 1]), ("raw/", [0, 1]), ("raw/*.png", [0]), ("*.png", [0, 1, 3]), ("./*.png", [3]), ("a/**", [1, 2])],
)
def test_exclude_works_like_gitignore(glob, excluded):
    found = is_excluded(listing("raw/1.png", "a/raw/2.png", "a/raw.jpg", "4.png"), [glob], ["/d"]).to_pylist()
    assert [row for row, is_out in enumerate(found) if is_out] == excluded


def test_the_overview_does_not_depend_on_the_batches():
    choose = random.Random(1)
    keys = [
        f"{choose.choice(['', 'a/', 'a/b/'])}{n}{choose.choice(['.jpg', '_x.png', '.txt', ''])}" for n in range(900)
    ]
    layout = FileLayout(roots=("/d",), annotation=r"\.txt$")
    whole = group_files(listing(*keys), layout)
    assert sum(group.files for group in whole) == 900 and len(whole) == 12
    choose.shuffle(keys)
    assert (
        merge_groups(group_files(listing(*keys[start : start + 100]), layout) for start in range(0, 900, 100)) == whole
    )
