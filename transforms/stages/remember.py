"""Keeps a small result of a costly stage, so that a run that was cut short need not repeat the stage."""

from collections.abc import Callable
from typing import Any

import apache_beam as beam

from ..core.regroup import Each
from .workspace import Build


class Remember(beam.PTransform):
    """Elements -> the one element that `transform` gives for them, or gave in an earlier try at the same Build.

    `to_json` and `from_json` turn that element into plain values and back.
    """

    def __init__(
        self,
        name: str,
        transform: beam.PTransform,
        build: beam.PCollection,
        to_json: Callable[[Any], Any],
        from_json: Callable[[Any], Any],
    ) -> None:
        super().__init__(name)
        self._transform, self._build, self._to_json, self._from_json = transform, build, to_json, from_json

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        name, to_json, from_json = self.label, self._to_json, self._from_json

        def keep(build: Build, saved: list[Any], fresh: list[Any]) -> list[Any]:
            for result in fresh:
                build.save(name, to_json(result))
            return fresh or saved

        def recall(build: Build) -> list[Any]:
            return [] if (value := build.saved(name)) is None else [from_json(value)]

        saved = beam.pvalue.AsList(self._build | "Recall" >> Each(recall))
        unknown = elements | "UnlessSaved" >> Each(lambda element, found: [] if found else [element], saved)
        return self._build | "Keep" >> Each(keep, saved, beam.pvalue.AsList(unknown | self._transform))
