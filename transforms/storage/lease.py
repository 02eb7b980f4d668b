"""Keeps a folder in a bucket to one writer. The lease is a small object that changes only by conditional writes."""

import contextlib
import dataclasses
import datetime
import json
import platform
import secrets
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple, cast

from ..errors import ShardwrightError
from . import join, stat, store_for
from .objects import ObjectStore

LOCAL_SECONDS = 60  # a thread renews it for as long as the run lives
CLUSTER_SECONDS = 30 * 60  # workers renew it as they go, and may be long in starting
_RENEWALS = 6  # in the time that a lease lasts
_renewed_at: dict[str, float] = {}  # by owner, in this process


class _Holder(NamedTuple):
    owner: str
    host: str
    expires: float
    stamp: int


@dataclasses.dataclass(frozen=True)
class Lease:
    """One run's claim on `folder`. Any of the run's processes may renew or release it."""

    folder: str
    seconds: float = CLUSTER_SECONDS
    owner: str = dataclasses.field(default_factory=lambda: secrets.token_hex(8))
    host: str = dataclasses.field(default_factory=platform.node)

    @property
    def path(self) -> str:
        return join(self.folder, "_work", "shardwright-lease.json")

    def acquire(self) -> None:
        """Waits out the short lease of a run that has died. Raises ShardwrightError if another run is alive."""
        first = holder = self._holder()
        while not holder or holder.owner != self.owner:
            if not holder or holder.expires <= time.time():
                self._write(holder)
            elif holder != first or holder.expires > time.time() + LOCAL_SECONDS:
                until = datetime.datetime.fromtimestamp(holder.expires, datetime.UTC)
                raise ShardwrightError(
                    f"another run, started on {holder.host}, is writing to {self.folder}. If that run has died, its "
                    f"lease ends at {until:%H:%M:%S} UTC; to go on sooner, delete {self.path}"
                )
            else:
                time.sleep(LOCAL_SECONDS / 30)
            holder = self._holder()
        self.renew()

    def renew(self) -> None:
        """Raises ShardwrightError if the lease is no longer ours. Otherwise most of its time is still to come."""
        while (holder := self._holder()) and holder.owner == self.owner:
            if holder.expires > time.time() + self.seconds * (1 - 1 / _RENEWALS):
                _renewed_at[self.owner] = time.monotonic()
                return
            self._write(holder)
        raise ShardwrightError(
            f"this run has lost its lease on {self.folder}, so it stopped without publishing. "
            "Run it again once no other run is writing there."
        )

    def renew_if_due(self) -> None:
        """Cheap enough to call for each piece of work."""
        if time.monotonic() > _renewed_at.get(self.owner, float("-inf")) + self.seconds / _RENEWALS:
            self.renew()

    def is_taken(self) -> bool:
        """Whether another run holds the folder."""
        return (holder := self._holder()) is not None and holder.owner != self.owner

    def release(self) -> None:
        _renewed_at.pop(self.owner, None)
        while (holder := self._holder()) and holder.owner == self.owner:
            self._store.delete_if_unchanged(self.path, holder.stamp)

    @contextlib.contextmanager
    def kept_alive(self) -> Iterator[None]:
        """Renews the lease from a thread."""
        ended = threading.Event()

        def keep_renewing() -> None:
            while not ended.wait(self.seconds / _RENEWALS):
                with contextlib.suppress(ShardwrightError, OSError):  # the workers report a lost lease
                    self.renew()

        thread = threading.Thread(target=keep_renewing, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()

    @property
    def _store(self) -> ObjectStore:
        return cast(ObjectStore, store_for(self.folder))

    def _holder(self) -> _Holder | None:
        while found := stat(self.path):
            try:
                lease = json.loads(self._store.read(self.path, stamp=found.stamp))
                return _Holder(lease["owner"], lease["host"], float(lease["expires"]), found.stamp)
            except FileNotFoundError:  # renewed or released just now
                continue
            except (ValueError, KeyError, TypeError):
                raise ShardwrightError(f"{self.path} is no lease of shardwright's; move it away") from None
        return None

    def _write(self, holder: _Holder | None) -> None:
        lease = {"owner": self.owner, "host": self.host, "expires": time.time() + self.seconds}
        self._store.write_if_unchanged(self.path, json.dumps(lease).encode(), holder.stamp if holder else None)
