"""The built-in jobs and commands, by name, so that only the one in use is imported."""

import importlib
from typing import Any

# NAME: (its package's prefix for the classes `options.XOptions` and `job.XJob`, what it does)
JOBS = {
    "images": ("Images", "a folder of labelled images"),
    "webpages": ("Webpages", "web pages and their relatives, as word vectors"),
    "tables": ("Tables", "CSV, TSV and Parquet tables, as a config describes them"),
    "movielens": ("MovieLens", "any edition of the MovieLens ratings"),
    "segmentation": ("Segmentation", "images with masks"),
    "detection": ("Detection", "images with boxes: COCO, Pascal VOC, YOLO or CSV"),
    "pages": ("Pages", "scanned pages, labelled as first or not"),
}

# NAME: (a module with `main(arguments: list[str]) -> None`, what it does)
COMMANDS = {
    "demo": ("beam_jobs.cli.demo", "draw some images and convert them"),
    "inspect": ("beam_jobs.cli.inspect", "show the splits, schema and sample records of any TFRecords"),
    "verify": ("beam_jobs.cli.verify", "check a data set's every byte against its manifest"),
    "compare": ("beam_jobs.cli.compare", "show what changed between two data sets, and fail if it is too much"),
    "draft-config": ("beam_jobs.cli.draft_config", "draft a config for the tables job"),
}


def options_type(name: str) -> Any:
    return getattr(importlib.import_module(f"beam_jobs.jobs.{name}.options"), f"{JOBS[name][0]}Options")


def job_type(name: str) -> Any:
    return getattr(importlib.import_module(f"beam_jobs.jobs.{name}.job"), f"{JOBS[name][0]}Job")
