"""Google Cloud Storage, through its official client."""

import http.client
from collections.abc import Iterator
from typing import IO, Any

import requests
import urllib3
from google.api_core import exceptions as api_errors
from google.auth import exceptions as auth_errors
from google.cloud.storage import Client
from google.cloud.storage import exceptions as storage_errors
from google.cloud.storage.retry import DEFAULT_RETRY

from ..errors import DataError, StoreError, UsageError
from .base import Stat
from .objects import REQUESTS_AT_ONCE, Conflict, ObjectStore, Page, forbidden, missing

UPLOAD_CHUNK_BYTES = 16 << 20
SLOWEST_BYTES_A_SECOND = 30_000
TIMEOUT_SECONDS, _RETRY_SECONDS = 60, 120
# Every request of ours is safe to repeat, so writes are retried too.
RETRY = DEFAULT_RETRY.with_delay(initial=0.1, maximum=20).with_timeout(_RETRY_SECONDS)
_LISTED_FIELDS = "items(name,size,generation),prefixes,nextPageToken"
_CLIENT_ERRORS = (
    api_errors.GoogleAPIError,
    auth_errors.GoogleAuthError,
    storage_errors.DataCorruption,
    storage_errors.InvalidResponse,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    http.client.HTTPException,
    ConnectionError,
    TimeoutError,
)


class GcsStore(ObjectStore):
    def __init__(self) -> None:
        try:
            self._client = Client(project=None)
        except auth_errors.DefaultCredentialsError as error:
            raise UsageError("gs:// needs credentials: run `gcloud auth application-default login`") from error
        # The client keeps ten connections, and has no setting for more.
        for adapter in self._client._http.adapters.values():
            adapter.init_poolmanager(REQUESTS_AT_ONCE, REQUESTS_AT_ONCE)

    def _blob(self, bucket: str, key: str) -> Any:
        return self._client.bucket(bucket).blob(key)

    def _list(self, bucket: str, prefix: str, delimiter: str, start: str = "", size: int = 1000) -> Iterator[Page]:
        listing = self._client.list_blobs(
            bucket,
            prefix=prefix,
            delimiter=delimiter or None,
            start_offset=start or None,
            page_size=size,
            fields=_LISTED_FIELDS,
            retry=RETRY,
        )
        for page in listing.pages:
            yield Page([(blob.name, Stat(blob.size, blob.generation)) for blob in page], list(page.prefixes))

    def _head(self, bucket: str, key: str) -> Stat:
        blob = self._blob(bucket, key)
        blob.reload(retry=RETRY)
        return Stat(blob.size, blob.generation)

    def _get(self, bucket: str, key: str, first: int, last: int | None, stamp: int | None) -> bytes:
        blob = self._blob(bucket, key)
        try:
            data = blob.download_as_bytes(
                start=first or None, end=last, raw_download=True, if_generation_match=stamp, retry=RETRY
            )
        except api_errors.RequestRangeNotSatisfiable:
            return b""
        if blob.content_encoding == "gzip" and not key.endswith(".gz"):
            # Its listed size is not its content's, and the service cannot serve a range of that content.
            raise DataError(f"gs://{bucket}/{key} is stored with Content-Encoding: gzip; upload it again without that")
        return data

    def _put(self, bucket: str, key: str, file: IO[bytes], size: int) -> None:
        blob = self._blob(bucket, key)
        # The timeout covers the sending of a whole chunk. The client's own 100 MiB in 60 s would need 14 Mbit/s.
        blob.chunk_size = UPLOAD_CHUNK_BYTES
        sending = min(size, UPLOAD_CHUNK_BYTES) / SLOWEST_BYTES_A_SECOND
        retry = RETRY.with_timeout(_RETRY_SECONDS + sending)
        blob.upload_from_file(file, size=size, checksum="crc32c", timeout=TIMEOUT_SECONDS + sending, retry=retry)

    def _put_if(self, bucket: str, key: str, data: bytes, stamp: int | None) -> None:
        self._blob(bucket, key).upload_from_string(data, if_generation_match=stamp or 0, retry=RETRY)

    def _delete_if(self, bucket: str, key: str, stamp: int) -> None:
        self._blob(bucket, key).delete(if_generation_match=stamp, retry=RETRY)

    def _copy(self, bucket: str, key: str, to_bucket: str, to_key: str) -> None:
        source, target = self._blob(bucket, key), self._blob(to_bucket, to_key)
        token = target.rewrite(source, retry=RETRY)[0]
        while token:
            token = target.rewrite(source, token=token, retry=RETRY)[0]

    def _delete(self, bucket: str, key: str) -> None:
        self._blob(bucket, key).delete(retry=RETRY)

    def _translate(self, error: Exception, path: str) -> Exception | None:
        if isinstance(error, api_errors.NotFound):
            return missing(path)
        if isinstance(error, api_errors.PreconditionFailed):
            return Conflict()
        # A 403 can also be about billing or a quota, which says nothing about this object.
        if isinstance(error, api_errors.Forbidden) and "storage.objects." in str(error):
            return forbidden(path)
        return StoreError(f"{path}: {error}") if isinstance(error, _CLIENT_ERRORS) else None
