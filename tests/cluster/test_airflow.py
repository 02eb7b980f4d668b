"""The shipped DAG, run by a real Airflow from a venv of its own."""

import json
import os
import sqlite3
import subprocess
import sys

import pytest

from tests.support import ROOT, cached, dataflow, put, read_json, snapshot
from tests.support.cases import CASES
from tests.support.cloud import object_store, serving

pytestmark = pytest.mark.cluster

# The real operator, up to where it would ask Google how the job is doing.
SUBMIT_TO_DATAFLOW = """
import json, sys
from unittest import mock
from airflow.providers.apache.beam.operators import beam

import shardwright_daily

dag = shardwright_daily.shardwright_daily()
options = dag.get_task("build_options").python_callable
with mock.patch.object(shardwright_daily, "previous_data_set", return_value=None):
    build = dag.get_task("build")
    build.pipeline_options = options(sys.argv[1])
hook = mock.patch.object(beam, "DataflowHook", wraps=beam.DataflowHook, return_value=mock.Mock())
with hook, mock.patch.object(beam, "DataflowJobLink"):
    print(json.dumps(build.execute({"ti": mock.Mock()})), file=open(sys.argv[2], "w"))
"""


@pytest.fixture(scope="module")
def gcs():
    with object_store("gs") as front:
        yield front


@pytest.fixture
def environment(gcs, tmp_path):
    return os.environ | {
        "AIRFLOW_HOME": str(tmp_path / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "deploy/airflow"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "600",
        "PYTHONPATH": f"{ROOT}:{ROOT}/deploy/airflow",
        "SHARDWRIGHT_PYTHON": sys.executable,
        "SHARDWRIGHT_OUTPUT": str(tmp_path / "output"),
    }


def test_the_dag_builds_verifies_and_carries_vocabularies_over(environment, tmp_path):
    options = CASES["movielens"](tmp_path / "input") | {"job": "movielens", "overwrite": False}
    environment["SHARDWRIGHT_OPTIONS"] = json.dumps(options, default=str)
    first, second = tmp_path / "output/2026-03-01", tmp_path / "output/2026-03-03"

    def airflow(*arguments):
        done = subprocess.run([cached("airflow/bin/airflow"), *arguments], env=environment, cwd=tmp_path, timeout=900)
        assert done.returncode == 0

    def announced():
        with sqlite3.connect(tmp_path / "airflow/airflow.db") as database:
            return [json.loads(extra) for (extra,) in database.execute("select extra from asset_event order by id")]

    airflow("db", "migrate")
    airflow("dags", "test", "shardwright_daily", "2026-03-01")
    published = snapshot(first)

    # A new film comes first in its file, where a fresh vocabulary would give its tokens the first ids.
    movies = tmp_path / "input/movies.dat"
    put(movies, b"9::Zulu (1964)::Western\n" + movies.read_bytes())
    put(tmp_path / "output/2026-03-02/_work/rejects.jsonl", "")  # a day that failed
    airflow("dags", "test", "shardwright_daily", "2026-03-03")
    airflow("dags", "test", "shardwright_daily", "2026-03-01")

    old, new = (read_json(day, "vocab/genres.json") for day in (first, second))
    assert new == [*old, "Western"]
    assert snapshot(first) == published
    report = read_json(first, "report.json")
    examples = {name: split["examples"] for name, split in report["splits"].items()}
    counts = {"path": str(first), "inputs": report["inputs"], "examples": examples}
    assert [event["path"] for event in announced()] == [str(first), str(second), str(first)]
    assert announced()[0] == counts and report["inputs"]["written"] == 40


def test_the_operators_flags_submit_to_dataflow_and_it_finds_the_job(environment, gcs, tmp_path):
    with serving(service := dataflow.Service()) as url:
        options = gcs.upload_case("images", tmp_path / "case/input") | {"job": "images", "no_verify": True}
        options |= {"project": "some-project", "region": "europe-west1", "temp_location": f"{gcs.folder()}/temp"}
        options |= {"dataflow_endpoint": url, "maxNumWorkers": 7, "labels": {"team": "vision"}}
        environment |= {"SHARDWRIGHT_OPTIONS": json.dumps(options), "SHARDWRIGHT_RUNNER": "DataflowRunner"}
        command = [cached("airflow/bin/python"), "-c", SUBMIT_TO_DATAFLOW, gcs.folder(), tmp_path / "result.json"]

        subprocess.run(command, env=environment, cwd=tmp_path, check=True, timeout=900)

    [job] = service.jobs
    assert read_json(tmp_path, "result.json") == {"dataflow_job_id": dataflow.JOB_ID}
    assert job["labels"].keys() == {"team", "airflow-version"}
    assert job["environment"]["workerPools"][0]["autoscalingSettings"]["maxNumWorkers"] == 7
