"""Beam's SDK harness, which runs bundles inside a worker process."""

import traceback
from collections.abc import Callable
from typing import Any

from apache_beam.portability.api import beam_fn_api_pb2
from apache_beam.runners.worker.bundle_processor import BundleProcessor
from apache_beam.runners.worker.sdk_worker import SdkHarness

from transforms.core.escaping import encodable

from .shortcuts import shortcuts


def run_harness(address: str, worker_id: str) -> None:
    BundleProcessor.monitoring_infos = lambda _: []  # nothing reads Beam's metrics, which are slow to gather
    with shortcuts():
        _QuietHarness(address, worker_id=worker_id).run()


class _QuietHarness(SdkHarness):
    """Sends an error to the runner without also printing its traceback."""

    def _execute(self, task: Callable[[], Any], request: Any) -> None:
        def attempt() -> Any:
            try:
                return task()
            except Exception:
                return beam_fn_api_pb2.InstructionResponse(
                    instruction_id=request.instruction_id, error=encodable(traceback.format_exc())
                )

        super()._execute(attempt, request)
