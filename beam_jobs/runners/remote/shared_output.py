"""Makes sure that a local output folder is the same folder on the workers.

Workers with disks of their own would write there, and report success. So the submitter leaves a mark in the folder's
work area: the workers must find it, and their clean-up after publishing must remove it.
"""

import secrets

import apache_beam as beam

from transforms import storage
from transforms.core.regroup import Each, Spread
from transforms.dataset.manifest import RUN
from transforms.errors import ShardwrightError
from transforms.stages.workspace import Workspace

_LOOKS = 64  # spread over the workers


class SharedOutput:
    def __init__(self, output: str, pipeline: beam.Pipeline) -> None:
        self._workspace = workspace = Workspace(output)
        self._mark = mark = workspace.work(f"submitted-{secrets.token_hex(8)}")
        self._is_marked = storage.is_local(output)
        if self._is_marked:
            (
                pipeline
                | "CheckOutput" >> beam.Impulse()
                | "CheckOutput/Looks" >> Each(lambda _: range(_LOOKS))
                | "CheckOutput/Spread" >> Spread()
                | "CheckOutput/Look" >> Each(lambda _: _look(workspace, mark))
            )

    def __enter__(self) -> "SharedOutput":
        if self._is_marked:
            storage.write(self._mark, b"")
        return self

    def leave_to_the_workers(self) -> None:
        self._is_marked = False

    def check_after_the_run(self) -> None:
        if self._is_marked and storage.stat(self._mark):
            raise _not_shared(self._workspace)

    def __exit__(self, *_: object) -> None:
        if self._is_marked:
            store = storage.store_for(self._mark)
            store.delete_many([self._mark])
            store.delete_if_empty(self._workspace.work())
            store.delete_if_empty(self._workspace.path("_work"))


def _look(workspace: Workspace, mark: str) -> tuple[()]:
    # The runner may get to this step, or repeat it, after the data set is published.
    if not storage.stat(mark) and not storage.stat(workspace.path(RUN)):
        raise _not_shared(workspace)
    return ()


def _not_shared(workspace: Workspace) -> ShardwrightError:
    return ShardwrightError(
        f"the workers do not share {workspace.output} with this machine, so nothing was published there. "
        "Use a gs:// or s3:// path, or a folder that every worker mounts at the same place."
    )
