"""Reading, checking and drafting a config."""

import copy
import json
import re
import shlex
import subprocess
import sys

import pytest
import yaml

from beam_jobs.cli import draft_config as draft
from tests.support import ROOT, put
from tests.support.tables import META_CONFIG, by, decoded, one_table
from transforms.errors import UsageError
from transforms.kinds.tables.config_node import read_document
from transforms.kinds.tables.config_parser import parse_config

ID = {"column": "id", "type": "id"}


def field(**keys):
    return one_table([ID, {"column": "x", **keys}])


def joined(side, **main):
    config = one_table([ID], **main)
    config["tables"]["side"] = {"file": "side.csv", "fields": side}
    return config


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ([], "the config must be a mapping"),
        ({"tabels": {}}, "tabels is not a known key. Did you mean 'tables'?"),
        (one_table([ID]) | {"main": "row"}, "main names no table. Did you mean 'rows'?"),
        (one_table([]), "tables.rows.fields must not be empty"),
        (one_table([ID], file={"name": "a", "encoding": "x"}), "tables.rows.file.encoding is not a known encoding"),
        (one_table([ID], file="../rows.csv"), "tables.rows.file must name files inside --input"),
        (one_table([ID], key="idd"), "tables.rows.key names no field"),
        (one_table([ID, ID]), "2 fields named 'id'"),
        (field(), "tables.rows.fields[1].type is missing"),
        (field(type="flaot"), "fields[1].type cannot be 'flaot'. Did you mean 'float'?"),
        (field(type="int", buckets=3), "fields[1].buckets does not apply to a field of type int"),
        (field(type="int", missing=0.5), "fields[1].missing does not suit the type int"),
        (field(type="int", missing={"reserve": -1}), "missing.reserve is not a known key. Did you mean 'reserved'?"),
        (field(type="int", list={"length": 0}), "fields[1].list.length must be from 1"),
        (field(type="embedding", dict={"map": {"a": 1}}), "dict.map.a must be text"),
        (one_table([ID], file={"name": "a", "splits": {"train": "a"}}), "file.splits names the files already"),
        (
            joined([ID, {"column": "n", "type": "int"}], join={"side": {"field": "id", "how": "left"}}),
            "is a left join, so the field 'n' needs a `missing`",
        ),
        (field(type="hash"), "fields[1].buckets is missing"),
        (field(type="text", pos=1), "fields[1] must have only one of"),
        (field(type="text", regex={"pattern": "("}), "fields[1].regex.pattern is not a regular expression"),
        (field(type="text", regex={"pattern": "a", "group_id": 1}), "regex.group_id is 1, but the pattern has no"),
        (field(type="embedding", dict={"top_k": 0}), "fields[1].dict.top_k must be from 1"),
        (field(type="embedding", dict={"top_k": True}), "dict.top_k must be a whole number, not True"),
        (joined([ID]), "tables.rows.join.side is missing"),
        (joined([{"column": "a", "type": "text"}], join={"side": "id"}), "tables.side.key must name one field"),
        ({"tables": {"all": {"file": "a.csv", "fields": [ID]}}}, "tables.all cannot name a table's records"),
    ],
)
def test_errors_name_the_key(config, message):
    with pytest.raises(UsageError, match=f"^config: .*{re.escape(message)}"):
        parse_config(config, "config")


def test_any_wrong_value_is_a_usage_error():
    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    config, refused = copy.deepcopy(META_CONFIG), 0
    for node, key in list(places(config)):
        kept = node[key]
        for node[key] in (None, "", "\0", -1, 1.5, True, [], [[]], {}, {"a": 1}):
            try:
                parse_config(config, "config")
            except UsageError:
                refused += 1
        node[key] = kept
    assert refused > 400


def test_names_are_safe_and_unique():
    table = {"file": "a.csv", "fields": [{"type": "id", "pos": 0}, {"name": "../Größe (m)", "type": "embedding"}]}
    config = parse_config({"tables": {"a": table, "b": table}}, "config")
    assert [field.name for field in config.features] == ["a_id", "a_Größe_m", "b_id", "b_Größe_m"]


def test_json_and_yaml_read_alike(tmp_path):
    as_json = put(tmp_path / "a.JSON", "\ufeff" + json.dumps(META_CONFIG, indent="\t").replace("\n", "\r\n"))
    as_yaml = put(tmp_path / "a.yml", yaml.safe_dump(META_CONFIG))
    assert read_document(str(as_json)) == read_document(str(as_yaml)) == META_CONFIG


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{"a": 1,}', "not valid JSON.*line 1"),
        ("a.json", '{"a": 1, "a": 2}', "'a' is repeated"),
        ("a.yaml", "a: 1\na: 2", "'a' is repeated"),
        ("a.yaml", "a: !!python/name:os.getcwd", "not valid YAML"),
        *[("a.yaml", f"a: !!{tag}", "not valid YAML") for tag in ("bool x", "int ''", "float ''", "int [1]", "set 1")],
        ("a.yaml", "[" + "1," * 1_000_000 + "]", "limit of 200,000 values"),
        ("a.yaml", "[" * 100_000, "nested deeper|nesting depth"),
        ("a.json", "[" * 40 + "]" * 40, "nested deeper"),
        ("a.json", "[" * 100_000, "nested deeper"),
        ("a.yaml", "a: &a [*a]", "nested deeper"),
        (
            "a.yaml",
            "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
            "limit of",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_unreadable_documents(tmp_path, name, text, message):
    with pytest.raises(UsageError, match=message):
        read_document(str(put(tmp_path / name, text)))


def test_the_configs_in_the_manual_are_valid():
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/tables.md").read_text(), re.DOTALL)
    assert blocks
    assert all(parse_config(yaml.safe_load(block), "manual").tables for block in blocks)


def test_a_drafted_config_runs_as_it_is(build, tmp_path, capsys):
    rows = [
        f"{n};{n % 3};0{n % 7}1;{n},5;{n % 5 or ''};2024-01-{n % 28 + 1:02};a|b{n % 2};Sold item no. {n}"
        for n in range(40)
    ]
    header = "Order ID;shopId;zip;price;count;day;tags;note\n"
    put(tmp_path / "in/sales-1.csv", header + "\n".join(rows[:25]))
    put(tmp_path / "in/sales-2.csv", header + "\n".join(rows[25:]))
    put(tmp_path / "in/shops.tsv", "shop_id\tcity\n0\tOslo\n1\tRome\n2\tOslo\n")
    put(tmp_path / "in/unrelated.csv", "a,b\n1,2\n")
    config = tmp_path / "config.yaml"
    draft.main(["--input", str(tmp_path / "in"), "--output", str(config)])
    assert "unrelated.csv" in capsys.readouterr().err
    with pytest.raises(UsageError, match="exists already"):
        draft.main(["--input", str(tmp_path / "in"), "--output", str(config)])

    written = by("Order_ID", decoded(build("tables", tmp_path / "in", config=config, split="train=1.0")))
    own = {"Order_ID": 10, "shopId": 1, "zip": "031", "price": 10.5, "count": -1, "day": 1704931200}
    assert written[10] == own | {"tags": ["a", "b0"], "note": "Sold item no. 10", "city": "Rome"}
    assert len(written) == 40


def drafted(folder, files):
    for name, content in files.items():
        put(folder / name, content)
    draft.main(["--input", str(folder), "--output", str(folder / "config.yaml")])
    text = (folder / "config.yaml").read_text()
    return yaml.safe_load(text), [line for line in text.splitlines() if line.startswith("# Left out")]


@pytest.mark.parametrize(("prefix", "name"), [("", "shop"), ("sales_", "sales")])
def test_a_draft_keeps_train_and_test_apart(build, tmp_path, prefix, name):
    files = {f"{prefix}train.csv": "x,y\n1,5\n2,6\n3,7\n", f"{prefix}test.csv": "Y,X\n,4\n", "more.csv": "x,y\n9,9\n"}
    config, [comment] = drafted(tmp_path / "shop", files)
    assert config["main"] == name
    assert "more.csv" in comment
    output = build("tables", None, config=tmp_path / "shop/config.yaml")
    assert (len(decoded(output, "train")), decoded(output, "test")) == (3, [{"x": 4, "y": -1}])


@pytest.mark.parametrize("first_test_id", [1, 21])
def test_a_draft_joins_no_file_of_other_rows(build, tmp_path, first_test_id):
    ids = range(first_test_id, first_test_id + 40)
    files = {
        "train.csv": "PassengerId,Survived,Age\n" + "".join(f"{n},{n % 2},30\n" for n in range(1, 21)),
        "test.csv": "PassengerId,Age\n" + "".join(f"{n},40\n" for n in ids),
        "gender_submission.csv": "PassengerId,Survived\n" + "".join(f"{n},0\n" for n in ids),
        "crew.csv": "PassengerId,Deck\n900,1\n901,2\n",
    }
    config, comments = drafted(tmp_path / "in", files)
    assert list(config["tables"]) == ["train"]
    assert sorted(comment.split("'")[1] for comment in comments) == sorted(set(files) - {"train.csv"})
    assert len(decoded(build("tables", None, config=tmp_path / "in/config.yaml"))) == 20


def test_drafting_is_quiet_and_prints_a_command_that_works(tmp_path):
    def shardwright(*arguments):
        command = [sys.executable, "-m", "beam_jobs", *arguments]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)

    put(tmp_path / "my rows/a.csv", "x,y\n" + "".join(f"{n},1\n" for n in range(30)))
    result = shardwright("draft-config", "--input", tmp_path / "my rows", "--output", tmp_path / "a.yaml")
    assert result.stderr == ""
    shardwright(*shlex.split(result.stdout.splitlines()[-1])[1:])
    assert len(decoded(tmp_path / "a-dataset")) == 30
