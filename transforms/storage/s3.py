"""Amazon S3 and its look-alikes, through boto3. Endpoint, region and credentials come from boto3's own settings."""

import hashlib
import itertools
import random
import time
from collections.abc import Iterator
from typing import IO

import boto3
import urllib3
from boto3.s3.transfer import TransferConfig
from botocore import exceptions as boto_errors
from botocore.config import Config

from ..errors import StoreError, UsageError
from .base import Stat
from .objects import REQUESTS_AT_ONCE, Conflict, ObjectStore, Page, forbidden, missing

ATTEMPTS = 10
# Copies already run side by side, and by default each would start ten threads of its own.
_ONE_CONNECTION = TransferConfig(multipart_chunksize=256 << 20, use_threads=False)
_BROKEN_BODY = (boto_errors.HTTPClientError, boto_errors.IncompleteReadError, urllib3.exceptions.HTTPError)
_CLIENT_ERRORS = (boto_errors.BotoCoreError, boto_errors.ClientError, urllib3.exceptions.HTTPError)


class S3Store(ObjectStore):
    def __init__(self) -> None:
        retries = {"mode": "standard", "total_max_attempts": ATTEMPTS}
        try:
            self._client = boto3.Session().client(
                "s3", config=Config(max_pool_connections=REQUESTS_AT_ONCE, retries=retries)
            )
        except (boto_errors.BotoCoreError, ValueError) as error:
            raise UsageError(f"the AWS settings cannot be used: {error}") from error

    def _list(self, bucket: str, prefix: str, delimiter: str, start: str = "", size: int = 1000) -> Iterator[Page]:
        pages = self._client.get_paginator("list_objects_v2").paginate(
            Bucket=bucket,
            Prefix=prefix,
            Delimiter=delimiter,
            PaginationConfig={"PageSize": size},
            **({"StartAfter": start} if start else {}),
        )
        for page in pages:
            objects = [(item["Key"], _stat(item["Size"], item["ETag"])) for item in page.get("Contents", ())]
            yield Page(objects, [item["Prefix"] for item in page.get("CommonPrefixes", ())])

    def _head(self, bucket: str, key: str) -> Stat:
        found = self._client.head_object(Bucket=bucket, Key=key)
        return _stat(found["ContentLength"], found["ETag"])

    def _get(self, bucket: str, key: str, first: int, last: int | None, stamp: int | None) -> bytes:
        part = {"Range": f"bytes={first}-{'' if last is None else last}"} if first or last is not None else {}
        attempts = itertools.count(1)
        while True:
            try:
                found = self._client.get_object(Bucket=bucket, Key=key, **part)
            except boto_errors.ClientError as error:
                if _code(error) == "InvalidRange":
                    return b""
                raise
            if stamp is not None and stamp != _stat(0, found["ETag"]).stamp:
                found["Body"].close()
                raise Conflict
            try:
                return found["Body"].read()
            except _BROKEN_BODY:  # boto3's retries end when the headers arrive
                if (attempt := next(attempts)) == ATTEMPTS:
                    raise
                time.sleep(random.uniform(0, 0.05 * 2**attempt))

    def _put(self, bucket: str, key: str, file: IO[bytes], size: int) -> None:
        self._client.upload_fileobj(file, bucket, key)

    def _copy(self, bucket: str, key: str, to_bucket: str, to_key: str) -> None:
        self._client.copy({"Bucket": bucket, "Key": key}, to_bucket, to_key, Config=_ONE_CONNECTION)

    def _put_if(self, bucket: str, key: str, data: bytes, stamp: int | None) -> None:
        try:
            condition = {"IfNoneMatch": "*"} if stamp is None else {"IfMatch": self._etag(bucket, key, stamp)}
            self._client.put_object(Bucket=bucket, Key=key, Body=data, **condition)
        except boto_errors.ClientError as error:
            raise Conflict if _code(error) in ("NoSuchKey", "404") else error from None

    def _delete_if(self, bucket: str, key: str, stamp: int) -> None:
        self._client.delete_object(Bucket=bucket, Key=key, IfMatch=self._etag(bucket, key, stamp))

    def _etag(self, bucket: str, key: str, stamp: int) -> str:
        """The ETag that the stamp is a hash of."""
        etag = self._client.head_object(Bucket=bucket, Key=key)["ETag"]
        if _stat(0, etag).stamp != stamp:
            raise Conflict
        return etag

    def _delete(self, bucket: str, key: str) -> None:
        self._client.delete_object(Bucket=bucket, Key=key)

    def _translate(self, error: Exception, path: str) -> Exception | None:
        if isinstance(error, boto_errors.NoCredentialsError):
            return UsageError("s3:// needs credentials: run `aws configure`, or set AWS_PROFILE")
        # An answer to HEAD has no body, and so only a number for a code.
        if _code(error) in ("NoSuchKey", "NoSuchBucket", "404"):
            return missing(path)
        if _code(error) in ("PreconditionFailed", "ConditionalRequestConflict"):
            return Conflict()
        # Other refusals, such as an expired token or a wrong clock, say nothing about this object. After a bare 403,
        # the listing in `_unless_absent` brings them to light.
        if _code(error) in ("AccessDenied", "403"):
            return forbidden(path)
        return StoreError(f"{path}: {error}") if isinstance(error, _CLIENT_ERRORS) else None


def _code(error: Exception) -> str | None:
    return error.response.get("Error", {}).get("Code") if isinstance(error, boto_errors.ClientError) else None


def _stat(size: int, etag: str) -> Stat:
    return Stat(size, int.from_bytes(hashlib.blake2b(etag.strip('"').encode(), digest_size=8).digest(), signed=True))
