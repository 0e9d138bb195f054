"""A prefix in an S3 bucket. Keys, region and endpoint are found as by every tool of AWS."""

import contextlib
import functools
from typing import Any

import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from fastpath.monitor.baselines.document import MAX_BYTES
from fastpath.monitor.sharing.stores import TIMEOUT_SECONDS, Stored, StoreError

_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class Bucket:
    def __init__(self, bucket: str, prefix: str) -> None:
        self._bucket, self._prefix = bucket, prefix and f"{prefix}/"
        with contextlib.suppress(BotoCoreError):  # a request explains it
            _ = self._client  # which takes a second to make

    def read(self, key: str) -> Stored:
        try:
            found = self._client.get_object(Bucket=self._bucket, Key=self._prefix + key)
            with contextlib.closing(found["Body"]) as body:
                # Only a read to the end checks that the body came whole.
                too_large = found["ContentLength"] > MAX_BYTES
                return Stored(body.read(MAX_BYTES + 1 if too_large else None), found["ETag"])
        except (BotoCoreError, ClientError) as error:
            if _code(error) == "NoSuchKey":
                return Stored(None, None)
            raise self._failure("read", error) from error

    def write(self, key: str, data: bytes, version: str | None) -> bool:
        condition = {"IfMatch": version} if version else {"IfNoneMatch": "*"}
        place = {"Bucket": self._bucket, "Key": self._prefix + key}
        try:
            self._client.put_object(**place, **condition, Body=data, ContentType="application/json")
        except (BotoCoreError, ClientError) as error:
            if _code(error) in _LOST_RACE:
                return False
            raise self._failure("write to", error) from error
        return True

    @functools.cached_property
    def _client(self) -> Any:
        config = Config(
            connect_timeout=TIMEOUT_SECONDS,
            read_timeout=TIMEOUT_SECONDS,
            retries={"total_max_attempts": 2},  # a redirect to the bucket's region takes one
            request_checksum_calculation="when_required",  # not every S3 server has the new ones
        )
        return botocore.session.Session().create_client("s3", config=config)

    def _failure(self, verb: str, error: Exception) -> StoreError:
        if isinstance(error, NoCredentialsError):
            del self._client  # it would never look for them again
        return StoreError(
            f"cannot {verb} s3://{self._bucket}/{self._prefix} ({str(error)[:300]})",
            "check its address and credentials, which need GetObject, PutObject and ListBucket.",
        )


def _code(error: Exception) -> str | None:
    return error.response.get("Error", {}).get("Code") if isinstance(error, ClientError) else None
