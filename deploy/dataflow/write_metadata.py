"""Writes metadata.json from the jobs' own options: `python -m deploy.dataflow.write_metadata`.

Dataflow refuses a parameter that a template does not declare.
"""

import json
from pathlib import Path
from typing import Any

from beam_jobs.framework.options import flags_of
from beam_jobs.jobs import registry

_NOT_FOR_A_TEMPLATE = {"no_wait", "preview", "runner", "workers"}
_BUCKET_PATH = r"(gs|s3)://.+"


def metadata() -> dict[str, Any]:
    helps: dict[str, dict[str, list[str]]] = {}
    for job in registry.JOBS:
        for name, flag in flags_of(registry.options_type(job)).items():
            if name not in _NOT_FOR_A_TEMPLATE:
                helps.setdefault(name, {}).setdefault(flag.help, []).append(job)
    parameters: list[dict[str, Any]] = [
        {"name": "job", "label": "Job", "helpText": ", ".join(registry.JOBS), "regexes": ["|".join(registry.JOBS)]}
    ]
    for name, jobs_by_help in helps.items():
        texts = (
            text if len(jobs) == len(registry.JOBS) else f"{', '.join(jobs)}: {text}"
            for text, jobs in jobs_by_help.items()
        )
        parameter: dict[str, Any] = {"name": name, "label": name.replace("_", " ").capitalize()}
        parameter |= {"helpText": ". ".join(texts), "isOptional": name not in ("input", "output")}
        parameters.append(parameter | ({"regexes": [_BUCKET_PATH]} if name == "output" else {}))
    description = "Turns raw data into sharded TFRecords, with vocabularies and a report."
    return {"name": "shardwright", "description": description, "parameters": parameters}


if __name__ == "__main__":
    Path(__file__).with_name("metadata.json").write_text(json.dumps(metadata(), indent=2) + "\n")
