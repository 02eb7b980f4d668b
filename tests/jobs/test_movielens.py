"""The `movielens` job, and the splits of rows."""

import csv
import pickle
import random
from collections import Counter

import pytest

from tests.support import put, read_json
from tests.support.tables import by, decoded, vocabulary
from transforms.errors import UsageError

TITLES = {
    1: ("Seven (Se7en) (1995)", "Seven (Se7en)"),
    7: ("Misérables, Les (1995) ", "Misérables, Les"),
    30: ("Babylon 5", "Babylon 5"),
    500: ("2001: A Space Odyssey (1968)", "2001: A Space Odyssey"),
    9000: ('"Big" Show, The (2007-)', '"Big" Show, The'),
}
GENRES = {1: ["Action", "War"], 7: ["Drama"], 30: [], 500: ["War"], 9000: ["Action"]}
USERS = {user: ("FM"[user % 2], str(18 + user % 3), f"job{user % 4}") for user in range(1, 21)}
RATINGS = [
    (user, movie, (user + movie) % 9 / 2 + 1, 10**9 + 86400 * min(movie, 500)) for user in USERS for movie in TITLES
]


def put_edition(folder, edition, ratings=RATINGS):
    def lines(name, delimiter, rows, encoding):
        put(folder / name, "".join(delimiter.join(map(str, row)) + "\n" for row in rows).encode(encoding))

    movies = [(movie, TITLES[movie][0], "|".join(GENRES[movie]) or "(no genres listed)") for movie in TITLES]
    if edition == "100k":
        places = {"Action": 1, "Drama": 8, "War": 17}
        flags = {movie: [int(at in map(places.get, GENRES[movie])) for at in range(19)] for movie in TITLES}
        lines("u.item", "|", [(m, title, "01-Jan-1995", "", "url", *flags[m]) for m, title, _ in movies], "latin-1")
        lines("u.user", "|", [(user, age, sex, job, "T8H1N") for user, (sex, age, job) in USERS.items()], "latin-1")
        lines("u.data", "\t", ratings, "latin-1")
    elif edition == "csv":
        folder.mkdir()
        with open(folder / "movies.csv", "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("movieId", "title", "genres"), *movies])
        lines("ratings.csv", ",", [("userId", "movieId", "rating", "timestamp"), *ratings], "utf-8")
    else:
        lines("movies.dat", "::", movies, "latin-1" if edition == "1m" else "utf-8")
        lines("ratings.dat", "::", ratings, "utf-8")
        if edition == "1m":
            lines("users.dat", "::", [(user, *facts, "02134") for user, facts in USERS.items()], "latin-1")
    return folder


def pairs(output, split):
    return {(row["user_id"], row["movie_id"]) for row in decoded(output, split)}


@pytest.mark.parametrize("edition", ["100k", "1m", "10m", "csv"])
def test_editions(build, tmp_path, edition):
    output = build("movielens", put_edition(tmp_path / "in", edition))
    expected = []
    for user, movie, rating, time in RATINGS:
        row = {"user_id": user, "movie_id": movie, "rating": rating, "timestamp": time}
        row |= {"user_index": str(user), "movie_index": str(movie), "title": list(TITLES[movie][1])}
        facts = dict(zip(("gender", "age", "occupation"), USERS[user], strict=True))
        expected.append(row | {"genres": GENRES[movie]} | (facts if edition in ("100k", "1m") else {}))
    assert by("user_id", by("movie_id", decoded(output))) == expected
    assert vocabulary(output, "genres") == ["Action", "War", "Drama"]
    assert pickle.loads((output / "meta.bin").read_bytes())["movie"][7][1] == [0, 0, 1]


@pytest.mark.parametrize(
    ("options", "holds"),
    [
        ({}, lambda test: 0 < len(test) < 25),
        ({"group_by": "userId", "split": "test=0.3"}, lambda test: set(Counter(u for u, _ in test).values()) == {5}),
        ({"group_by": "gender", "split": "test=50"}, lambda test: len({user % 2 for user, _ in test}) == 1),
        (
            {"stratify": "user_id", "split": "test=0.4"},
            lambda test: Counter(u for u, _ in test) == dict.fromkeys(USERS, 2),
        ),
        ({"split": "test=since:2001-10-09"}, lambda test: test == {(u, m) for u in USERS for m in (30, 500, 9000)}),
        # Each user's last two ratings have one time, so a hash decides.
        (
            {"split": "test=last:1"},
            lambda test: len(dict(test)) == len(test) == 20 and {m for _, m in test} == {500, 9000},
        ),
    ],
)
def test_splits_do_not_depend_on_the_order_of_rows(build, tmp_path, options, holds):
    test = pairs(build("movielens", put_edition(tmp_path / "a", "1m"), **options), "test")
    assert holds(test)
    shuffled = random.Random(0).sample(RATINGS, len(RATINGS))
    assert pairs(build("movielens", put_edition(tmp_path / "b", "1m", shuffled), **options), "test") == test


def test_a_folder_of_something_else(build, tmp_path):
    with pytest.raises(UsageError, match="no MovieLens folder"):
        build("movielens", tmp_path)
    put(tmp_path / "ratings.csv", "userId,movieId,rating,timestamp\n")
    with pytest.raises(UsageError, match=r"but not its movies\.csv"):
        build("movielens", tmp_path)


@pytest.mark.real_data
def test_ml_latest_small(build, real_data):
    def rows(name):
        with open(real_data / "ml-latest-small" / name, encoding="utf-8", newline="") as file:
            return list(csv.reader(file))[1:]

    output = build("movielens", real_data / "ml-latest-small")
    inputs, written = read_json(output, "report.json")["inputs"], decoded(output)
    assert (inputs["written"], inputs["rejected"]) == (100_836, 0)
    found = {(row["user_id"], row["movie_id"], row["rating"], row["timestamp"]) for row in written}
    assert found == {tuple(map(float, row)) for row in rows("ratings.csv")}
    movies = {int(movie): (title.strip(), genres) for movie, title, genres in rows("movies.csv")}
    for row in {row["movie_id"]: row for row in written}.values():
        title, genres = movies[row["movie_id"]]
        has_year = title.endswith(")") and title[-5:-1].isdigit()
        assert "".join(row["title"]) == (title.rpartition("(")[0].strip() if has_year else title)
        assert set(row["genres"]) == set(genres.split("|")) - {"(no genres listed)"}
