"""A fixed set of ConfigMaps, NAME-0 to NAME-15, through the API server of the pod's cluster.

RBAC can limit a change to named objects, but not a creation. So the chart makes these, and a
monitor may touch no other: above all not the one that holds every monitor's settings.
"""

import os
import zlib
from pathlib import Path

import msgspec
import urllib3
from msgspec import Struct

from fastpath.monitor.baselines.document import MAX_BYTES
from fastpath.monitor.sharing.stores import TIMEOUT_SECONDS, Stored, StoreError

SHARDS = 16  # of 1 MiB each; the chart has the same number
ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class _Metadata(Struct, rename="camel"):
    resource_version: str | None


class _ConfigMap(Struct, rename="camel"):
    metadata: _Metadata
    binary_data: dict[str, bytes] = {}


class ConfigMaps:
    def __init__(self, namespace: str, name: str, account: Path = ACCOUNT) -> None:
        self._namespace, self._name, self._account = namespace, name, account
        self._pool = urllib3.PoolManager(
            ca_certs=str(account / "ca.crt"), timeout=TIMEOUT_SECONDS, retries=False
        )

    def read(self, key: str) -> Stored:
        found = msgspec.json.decode(self._ask("GET", key).data, type=_ConfigMap)
        if (data := found.binary_data.get(key)) is not None:
            try:
                data = zlib.decompressobj().decompress(data, MAX_BYTES + 1)
            except zlib.error:
                data = b""  # which is reported as any other damage is
        return Stored(data, found.metadata.resource_version)

    def write(self, key: str, data: bytes, version: str | None) -> bool:
        patch = _ConfigMap(_Metadata(version), {key: zlib.compress(data)})
        return self._ask("PATCH", key, msgspec.json.encode(patch)).status != 409

    def _ask(self, method: str, key: str, body: bytes | None = None) -> urllib3.BaseHTTPResponse:
        name = f"{self._name}-{zlib.crc32(key.encode()) % SHARDS}"
        what = f"cannot {'change' if body else 'read'} the ConfigMap {self._namespace}/{name}"
        remedy = "check the chart's Role, and that pods may reach the API server."
        host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
        if not host:
            raise StoreError(f"{what} outside a pod", "use file:// or s3:// on a host.")
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        url = f"https://{address}/api/v1/namespaces/{self._namespace}/configmaps/{name}"
        try:
            token = (self._account / "token").read_text().strip()  # the kubelet renews it
            headers = {
                "Authorization": f"Bearer {token}",
                "Content-Type": "application/merge-patch+json",
            }
            answer = self._pool.request(method, url, body=body, headers=headers)
        except (OSError, urllib3.exceptions.HTTPError) as error:
            raise StoreError(f"{what} ({error})", remedy) from error
        if answer.status in (413, 422):
            raise StoreError(f"{what}, which is full", "set baselineStore to an s3:// URL.")
        if answer.status not in (200, 409):
            raise StoreError(f"{what} ({answer.status} {answer.reason})", remedy)
        return answer
