"""A loopback stand-in for Dataflow's REST API. As a script, it is a worker: it runs a staged graph."""

import http.server
import json
import sys
import urllib.parse

JOB_ID = "2026-01-01_00_00_00-1234"


class Service(http.server.ThreadingHTTPServer):
    """`run(job)` gives None for success, or a worker's error. With `refusal`, no job is accepted."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Api)
        self.jobs, self.paths, self.error, self.refusal = [], [], None, None
        self.run = lambda job: None


class _Api(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        job = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.paths.append(urllib.parse.urlsplit(self.path).path)
        if self.server.refusal:
            return self.answer({"error": {"code": 403, "message": self.server.refusal}}, 403)
        self.server.jobs.append(job)
        self.server.error = self.server.run(job)
        self.answer({"id": JOB_ID, "currentState": "JOB_STATE_PENDING"})

    def do_GET(self):
        error = self.server.error
        if "/messages" in self.path:
            message = {"time": "2026-01-01T00:00:00Z", "messageImportance": "JOB_MESSAGE_ERROR", "messageText": error}
            return self.answer({"jobMessages": [message] if error else []})
        self.answer({"id": JOB_ID, "currentState": "JOB_STATE_FAILED" if error else "JOB_STATE_DONE"})

    def answer(self, value, status=200):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *args):
        pass


def staged_graph(job):
    return job["environment"]["sdkPipelineOptions"]["options"]["pipelineUrl"]


def staged_wheel(job):
    [location] = [
        package["location"]
        for package in job["environment"]["workerPools"][0]["packages"]
        if package["name"].endswith(".whl")
    ]
    return location.replace("storage.googleapis.com/", "gs://")


def _work(graph):
    """Prints the job's counters."""
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.portability import python_urns
    from apache_beam.portability.api import beam_runner_api_pb2 as model

    from beam_jobs.runners.local.beam_internals.runner import LocalRunner
    from transforms import storage

    pipeline = model.Pipeline.FromString(storage.read(graph))
    for environment in pipeline.components.environments.values():
        environment.CopyFrom(model.Environment(urn=python_urns.EMBEDDED_PYTHON, capabilities=environment.capabilities))
    result = LocalRunner().run_via_runner_api(pipeline, PipelineOptions([]))
    counters = {}
    for counter in result.metrics().query()["counters"]:
        if counter.key.metric.namespace == "shardwright":
            counters[counter.key.metric.name] = counters.get(counter.key.metric.name, 0) + counter.committed
    print(json.dumps(counters))


if __name__ == "__main__":
    _work(sys.argv[1])
