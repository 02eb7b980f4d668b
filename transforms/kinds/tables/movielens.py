"""The editions of MovieLens, each as a config for the `tables` job."""

from collections.abc import Collection
from typing import Any

from ... import storage
from ...errors import UsageError
from ...formats.delimited.dialect import read_sheet

# Drops a last year, or span of years. Other brackets stay, as in "Seven (Se7en) (1995)".
_TITLE = r"(?s)^(.*?)(?:\(\d{4}(?:[-–]\d{0,4})?\)(?: \(V\))?)?$"
_GENRES_100K = (
    "unknown|Action|Adventure|Animation|Children's|Comedy|Crime|Documentary|Drama|Fantasy|Film-Noir|Horror|Musical"
    "|Mystery|Romance|Sci-Fi|Thriller|War|Western"
)
_FIRST_GENRE_100K = 5
_RATINGS = ("userId", "movieId", "rating", "timestamp")


def edition_config(folder: str, names: Collection[str]) -> dict[str, Any]:
    """The config for the edition whose files are among `names`."""
    files = {name.lower().removesuffix(".gz"): name for name in sorted(names, reverse=True)}

    def file(name: str, **settings: str) -> dict[str, Any]:
        if name not in files:
            raise UsageError(f"{folder} has the ratings of a MovieLens edition, but not its {name}")
        return {"name": files[name], **settings}

    if "u.data" in files:
        pipes = {"delimiter": "|", "encoding": "latin-1"}
        flags = {genre: _FIRST_GENRE_100K + at for at, genre in enumerate(_genres_100k(folder, files.get("u.genre")))}
        movies = _movies(file("u.item", **pipes) | {"quoted": False}, (0, 1), {"flags": flags})
        users = _users(file("u.user", **pipes), gender=2, age=1) if "u.user" in files else None
        return _config(file("u.data"), range(4), movies, users)

    genres = {"dict": {"type": "split", "delimiter": "|", "ignore": ["(no genres listed)"]}}
    if "ratings.dat" in files:
        has_users = "users.dat" in files  # 1m has; 10m has not
        colons = {"delimiter": "::", "encoding": "latin-1" if has_users else "utf-8"}
        movies = _movies(file("movies.dat", **colons), (0, 1), genres | {"pos": 2})
        users = _users(file("users.dat", **colons), gender=1, age=2) if has_users else None
        return _config(file("ratings.dat", **colons), range(4), movies, users)

    for ratings, titles in (("ratings.csv", "movies.csv"), ("rating.csv", "movie.csv")):
        if ratings in files:
            movies = _movies(file(titles), ("movieId", "title"), genres | {"column": "genres"})
            return _config(file(ratings), _RATINGS, movies, None)
    raise UsageError(f"{folder} is no MovieLens folder: it has none of ratings.csv, ratings.dat and u.data")


def with_presets(
    config: dict[str, Any], min_rating: float | None, k_core: int | None, history: int | None, negatives: int | None
) -> dict[str, Any]:
    """Adds the keys that the options of those names stand for."""
    ratings, per_user = config["tables"]["ratings"], {"of": "movie_index", "by": "user_id"}
    if min_rating is not None:
        ratings["where"] = f"rating >= {min_rating}"
    if k_core:
        ratings["k_core"] = {"user_id": k_core, "movie_id": k_core}
    if history:
        ratings["fields"].append({"name": "history", "type": "history", **per_user, "length": history})
    if negatives:
        ratings["fields"].append({"name": "negatives", "type": "negatives", **per_user, "count": negatives})
    for side in filter(None, (config["tables"]["movie"], config["tables"]["user"])):
        side["only_used"] = min_rating is not None or bool(k_core)
    return config


def _config(
    file: dict[str, Any], columns: Collection[int | str], movies: dict[str, Any], users: dict[str, Any] | None
) -> dict[str, Any]:
    user, movie, rating, time = map(_at, columns)
    fields = [
        {"name": "user_id", "type": "id", **user, "index": None if users else "user_index"},
        {"name": "movie_id", "type": "id", **movie},
        {"name": "rating", "type": "float", **rating},
        {"name": "timestamp", "type": "timestamp", **time, "unit": "s"},
    ]
    ratings = {"file": file, "fields": fields, "join": {"movie": "movie_id", "user": "user_id" if users else None}}
    return {"main": "ratings", "tables": {"ratings": ratings, "movie": movies, "user": users}}


def _movies(file: dict[str, Any], columns: Collection[int | str], genres: dict[str, Any]) -> dict[str, Any]:
    key, title = map(_at, columns)
    characters = {"type": {"name": "embedding", "seq_type": "sequence"}, "dict": {"type": "char_based"}}
    fields = [
        {"name": "movie_id", "type": "id", **key, "index": "movie_index"},
        {"name": "title", **characters, **title, "regex": {"pattern": _TITLE}},
        {"name": "genres", "type": "one_hot_dense", **genres},
    ]
    return {"file": file, "fields": fields}


def _users(file: dict[str, Any], gender: int, age: int) -> dict[str, Any]:
    fields = [
        {"name": "user_id", "type": "id", "pos": 0, "index": "user_index"},
        {"name": "gender", "type": "embedding", "pos": gender, "dict": {"type": "char_based"}},
        {"name": "age", "type": "embedding", "pos": age},
        {"name": "occupation", "type": "embedding", "pos": 3},
    ]
    return {"file": file, "fields": fields}


def _genres_100k(folder: str, name: str | None) -> list[str]:
    if name is None:
        return _GENRES_100K.split("|")
    sheet = read_sheet(storage.join(folder, name), encoding="latin-1", delimiter="|")
    return [cells[0] for _, cells in sheet.rows]


def _at(column: int | str) -> dict[str, int | str]:
    return {"pos" if isinstance(column, int) else "column": column}
