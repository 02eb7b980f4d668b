"""Each private part of Beam that we rely on, by name. After an upgrade, a failure here says what Beam has changed."""

import ast
import importlib
import inspect
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

FN_API = "runners.portability.fn_api_runner"
# Our module: {Beam's name: what we assume of it}. A list is a function's first parameters. A string must be in its
# source, for attributes that exist only on instances and for names that Beam looks up when it runs.
ASSUMPTIONS = {
    "beam_internals/runner.py": {
        f"{FN_API}.fn_runner:FnApiRunner.__init__": ["self", "default_environment"],
        f"{FN_API}.fn_runner:FnApiRunner.run_stages": ["self", "stage_context", "stages"],
        f"{FN_API}.fn_runner:FnApiRunner._get_bundle_manager": ["self", "bundle_context_manager"],
        f"{FN_API}.fn_runner:ParallelBundleManager.process_bundle": ["self", "inputs"],
        f"{FN_API}.fn_runner:ParallelBundleManager": ".partition(self._num_workers)",
        f"{FN_API}.fn_runner:BundleManager.__init__": "self.bundle_context_manager",
        f"{FN_API}.execution:BundleContextManager.__init__": "self.num_workers =",
        f"{FN_API}.translations:Stage.__init__": "self.must_follow =",
        "options.pipeline_options:PipelineOptions.view_as": "view._all_options = self._all_options",
        "pipeline:Pipeline.run": ["self", "test_runner_api"],
    },
    "beam_internals/connection.py": {
        f"{FN_API}.worker_handlers:WorkerHandler.register_environment": ["urn", "payload_type"],
        f"{FN_API}.worker_handlers:WorkerHandlerManager.get_worker_handlers": "python_urns.EMBEDDED_PYTHON",
        f"{FN_API}.worker_handlers:EmbeddedWorkerHandler": ["unused_payload", "state", "provision_info"],
        f"{FN_API}.worker_handlers:GrpcWorkerHandler": ["state", "provision_info", "grpc_server"],
        f"{FN_API}.worker_handlers:GrpcWorkerHandler.__init__": "self._grpc_server.data_plane_handler",
        f"{FN_API}.worker_handlers:GrpcWorkerHandler.port_from_worker": ["self", "port"],
        f"{FN_API}.worker_handlers:GrpcStateServicer": ["state"],
        f"{FN_API}.worker_handlers:BeamFnControlServicer.__init__": ["self", "worker_manager"],
        f"{FN_API}.worker_handlers:BeamFnControlServicer": "_DONE_MARKER =",
        f"{FN_API}.worker_handlers:ControlConnection.__init__": "self._read_thread =",
        f"{FN_API}.worker_handlers:ControlConnection._read": ["self"],
        f"{FN_API}.worker_handlers:ControlConnection.push": ["self", "req"],
        f"{FN_API}.worker_handlers:ControlConnection.abort": ["self", "exn"],
        "runners.worker.data_plane:BeamFnDataServicer": [],
        "runners.worker.data_plane:_GrpcDataChannel._read_inputs": ["self", "elements_iterator"],
        "runners.worker.data_plane:_GrpcDataChannel.input_elements": "self._exception",
        "transforms.environments:EmbeddedPythonEnvironment": ["capabilities"],
        "transforms.environments:python_sdk_capabilities": [],
        "utils.thread_pool_executor:shared_unbounded_instance": [],
    },
    "beam_internals/harness.py": {
        "runners.worker.sdk_worker:SdkHarness": ["control_address", "credentials", "worker_id"],
        "runners.worker.sdk_worker:SdkHarness._execute": ["self", "task", "request"],
        "runners.worker.bundle_processor:BundleProcessor.monitoring_infos": ["self"],
    },
    "beam_internals/shortcuts.py": {
        "runners.worker.bundle_processor:BundleProcessor.__init__": "statesampler.StateSampler(",
        "runners.worker.statesampler:StateSampler.start": "self.tracked_thread =",
        "runners.worker.statesampler:set_current_tracker": ["tracker"],
        "transforms.core:get_function_args_defaults": ["f"],
        "transforms.core:_check_fn_use_yield_and_return": ["fn"],
    },
    # These two also serve remote runs, so they cannot be in that package. Beam has no public way to either.
    "transforms/core/batch.py": {"internal.cloudpickle.cloudpickle:dumps": ["obj", "protocol"]},
    "runners/remote/portable.py": {"runners.portability.portable_runner:PipelineResult.__init__": "self._job_id ="},
}


@pytest.mark.parametrize(
    ("user", "name", "assumed"), [(user, *item) for user, parts in ASSUMPTIONS.items() for item in parts.items()]
)
def test_a_private_part_is_as_we_assume(user, name, assumed):
    try:
        part = pkgutil.resolve_name(f"apache_beam.{name}")
    except (ImportError, AttributeError):
        pytest.fail(f"Beam no longer has {name}, which {user} uses")
    changed = f"Beam has changed {name}, which {user} uses"
    if isinstance(assumed, str):
        assert assumed in source_of(name), changed
    else:
        assert list(inspect.signature(part).parameters)[: len(assumed)] == assumed, changed


def source_of(name):
    """Read from the module's file, since `inspect` finds no source for the modules that Beam compiles."""
    module, _, path = name.partition(":")
    file = Path(importlib.import_module("apache_beam").__path__[0], *module.split(".")).with_suffix(".py")
    node = ast.parse(text := file.read_text())
    for step in path.split("."):
        node = [child for child in node.body if getattr(child, "name", None) == step][-1]
    return ast.get_source_segment(text, node)


def test_beam_loads_without_the_optional_libraries_and_they_stay_importable():
    probe = """
import sys
from beam_jobs.runners.local.startup import import_beam
import_beam(runs_locally=True)
assert not {"boto3", "google.auth", "pandas", "requests"} & set(sys.modules)
import requests
"""
    result = subprocess.run([sys.executable, "-c", probe], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, f"Beam now needs a library that runners/local/startup.py hides:\n{result.stderr}"
