"""Beam's FnApiRunner, with its order of stages corrected and without idle bundles."""

import graphlib
from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner, fn_runner


class LocalRunner(FnApiRunner):
    def run_stages(self, context: Any, stages: list[Any]) -> Any:
        """Beam assumes that the first stage to mention a PCollection produces it, but may sort a consumer first.

        A PCollection that is both a main and a side input is then empty as the side input, in some runs.
        """
        before = {stage: stage.must_follow & set(stages) for stage in stages}
        return super().run_stages(context, list(graphlib.TopologicalSorter(before).static_order()))

    def _get_bundle_manager(self, context: Any) -> Any:
        manager = super()._get_bundle_manager(context)
        if isinstance(manager, fn_runner.ParallelBundleManager):
            manager.__class__ = _BusyBundles
        return manager


class _BusyBundles(fn_runner.ParallelBundleManager):
    """Starts no bundle that would get no input. Most stages have a single element, however many workers there are."""

    def process_bundle(self, inputs: Any, *more: Any, **named: Any) -> Any:
        parts = {name: buffer.partition(self.bundle_context_manager.num_workers) for name, buffer in inputs.items()}
        busy = [number for some in parts.values() for number, part in enumerate(some) if any(part)]
        self._num_workers = 1 + max(busy, default=0)
        return super().process_bundle({name: _Parts(some) for name, some in parts.items()}, *more, **named)


class _Parts(list):
    def partition(self, count: int) -> list[list[bytes]]:
        return self[:count]


class CachedOptions(PipelineOptions):
    def view_as(self, kind: type) -> Any:
        """Views share their values, so one of each kind will do. Beam parses the flags anew, twice for each step."""
        views = self.__dict__.setdefault("_views", {})
        if kind not in views:
            views[kind] = super().view_as(kind)
        return views[kind]
