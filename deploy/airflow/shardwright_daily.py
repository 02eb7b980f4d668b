"""Builds one data set a day under OUTPUT/YYYY-MM-DD, verifies it, and announces it with its counts.

Settings come from the environment; docs/airflow.md lists them.
"""

import datetime
import json
import os
import re
import subprocess
from typing import Any

from airflow.providers.apache.beam.operators.beam import BeamRunPythonPipelineOperator
from airflow.sdk import Asset, Context, ObjectStoragePath, dag, get_current_context, task
from airflow.sdk.exceptions import AirflowSkipException

PYTHON = os.environ["SHARDWRIGHT_PYTHON"]  # of the venv that holds shardwright
OUTPUT = os.environ["SHARDWRIGHT_OUTPUT"].rstrip("/")
OPTIONS = json.loads(os.environ["SHARDWRIGHT_OPTIONS"])  # such as {"job": "movielens", "input": "/data/ratings"}
RUNNER = os.environ.get("SHARDWRIGHT_RUNNER", "DirectRunner")

# -P: a transforms.py in the worker's current folder must not shadow the package.
PYTHON_OPTIONS = ["-P", "-m"]
# The jobs that can keep an earlier data set's ids, and what else they are told when they do.
CARRY_OVER = {"images": {}, "movielens": {"extend_vocab": True}, "tables": {"extend_vocab": True}}
DATA_SET = Asset("shardwright_daily")


def is_whole(folder: str) -> bool:
    return (ObjectStoragePath(folder) / "manifest.json").exists()


def previous_data_set(folder: str) -> str | None:
    """The latest whole one before this day's."""
    root = ObjectStoragePath(OUTPUT)
    names = [entry.name for entry in root.iterdir()] if root.exists() else []
    days = sorted((f"{OUTPUT}/{name}" for name in names if re.fullmatch(r"\d{4}-\d\d-\d\d", name)), reverse=True)
    return next((day for day in days if day < folder and is_whole(day)), None)


def skip_if_built(context: Context) -> None:
    """A day's data set never changes, even if the input has: trainers and later vocabularies rest on it."""
    if is_whole(context["ti"].xcom_pull(task_ids="dated_folder")):
        raise AirflowSkipException("This day's data set is already whole.")


@dag(
    schedule="@daily",
    start_date=datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC),
    catchup=False,
    max_active_runs=1,  # each day's vocabularies build on the day before
    default_args={"retries": 2},
)
def shardwright_daily() -> None:
    @task
    def dated_folder() -> str:
        run = get_current_context()["dag_run"]
        return f"{OUTPUT}/{run.logical_date or run.run_after:%Y-%m-%d}"

    @task(multiple_outputs=False)
    def build_options(folder: str) -> dict[str, Any]:
        options = OPTIONS | {"output": folder}
        previous = previous_data_set(folder)
        if previous and options["job"] in CARRY_OVER and not {"classes", "charset"} & options.keys():
            options = {"vocab_from": previous} | CARRY_OVER[options["job"]] | options
        elif "vocab_from" not in options:
            options.pop("extend_vocab", None)
        # Once it has a Dataflow job's id, the operator stops reading our output and follows the job itself.
        return options | {"no_wait": RUNNER == "DataflowRunner"}

    @task(trigger_rule="none_failed")
    def verify(folder: str) -> None:
        subprocess.run([PYTHON, *PYTHON_OPTIONS, "beam_jobs", "verify", folder], check=True)

    @task(outlets=[DATA_SET], multiple_outputs=False)
    def announce(folder: str) -> dict[str, Any]:
        report = json.loads((ObjectStoragePath(folder) / "report.json").read_bytes())
        examples = {name: split["examples"] for name, split in report["splits"].items()}
        counts = {"path": folder, "inputs": report["inputs"], "examples": examples}
        get_current_context()["outlet_events"][DATA_SET].extra = counts
        return counts

    folder = dated_folder()
    dataflow = {"project_id": OPTIONS["project"], "location": OPTIONS["region"]} if RUNNER == "DataflowRunner" else None
    build = BeamRunPythonPipelineOperator(
        task_id="build",
        py_interpreter=PYTHON,
        py_options=PYTHON_OPTIONS,
        py_file="beam_jobs",
        runner=RUNNER,
        pipeline_options=build_options(folder),
        dataflow_config=dataflow,
        pre_execute=skip_if_built,
    )
    build >> verify(folder) >> announce(folder)


shardwright_daily()
