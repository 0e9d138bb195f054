"""What settings must satisfy beyond their types.

No message quotes a URL or a secret, since messages end up in logs.
"""

import contextlib
import ipaddress
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from fastpath.monitor.config.secrets import CREDENTIALS, signing_key
from fastpath.monitor.config.settings import Settings
from fastpath.monitor.errors import MonitorError

MAX_RECEIVERS = 16
MAX_RULES = 1000
MAX_LABELS = 32
MAX_HEADERS = 32
MAX_SERVICES = 256  # globs of one receiver, or of `exclude`
MAX_OVERHEAD = 0.5  # from here on, a number was more likely meant as a percentage
OWN_LABELS = (
    "alertname",
    "service_name",
    "service_id",
    "route",
    "port",
    "host",
    "severity",
    "unit",
    "workload",
)

_NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,100}")
_OWN_HEADERS = re.compile(
    "host|connection|content-length|transfer-encoding|webhook-(id|timestamp|signature)",
    re.IGNORECASE,
)
_STORE = re.compile(
    r"file:///[^?#]+|s3://[\w.-]+(/[^?#\s]*)?|configmap://[a-z0-9-]+/[a-z0-9.-]+", re.ASCII
)
_ACTIONS = ("accept", "min_ratio", "thresholds", "labels")


class SettingError(MonitorError):
    """A mistake in the settings."""


def split_address(address: str) -> tuple[str, int]:
    """HOST:PORT, with an IPv6 host in brackets. Port 0 asks for any free port."""
    if match := re.fullmatch(r"(?:([A-Za-z0-9_.-]+)|\[(.+)\]):([0-9]{1,5})", address):
        with contextlib.suppress(ValueError):
            if match[2]:
                ipaddress.IPv6Address(match[2])
            if int(match[3]) <= 65535:
                return match[1] or match[2], int(match[3])
    raise MonitorError(f"{address!r} is not HOST:PORT", "write it as 127.0.0.1:9470 or [::1]:9470.")


def check_scalar(key: str, value: object, name: str) -> None:
    if isinstance(value, int) and value.bit_length() > 63:
        raise SettingError(f"{name} is far too large", "give a number that fits in 64 bits.")
    if isinstance(value, str) and not value.strip():
        raise SettingError(f"{name} is empty", "give it a value, or remove it.")
    if isinstance(value, str) and key != "reason" and _NOT_TEXT.search(value):
        raise SettingError(f"{name} has a line break or a stray byte in it", "remove that.")


def check_value(key: str, value: Any, name: str) -> None:
    """For a value whose type is right."""
    match key:
        case _ if value is None:
            pass
        case "url" | "runbook_url" | "external_url" if not _is_url(value):
            raise SettingError(
                f"{name} must be a URL without spaces", "write it as http[s]://HOST[:PORT]/PATH."
            )
        case "external_url" if re.search(r"[?#@]", value):
            raise SettingError(f"{name} must have no user, query or fragment", "remove it.")
        case "baseline_store" if not _STORE.fullmatch(value):
            raise SettingError(
                f"{name} is not the URL of a store",
                "write it as file:///FOLDER or s3://BUCKET/PREFIX, with no keys or query in it.",
            )
        case "listen":
            try:
                split_address(value)
            except MonitorError as error:
                raise SettingError(f"{name} = {error.cause}", error.remedy) from None
        case "allowed_hosts" if any("/" in host for host in value):
            raise SettingError(f"{name} takes names, not URLs", 'write each as "ops.example.com".')
        case "name" if len(value) > 64 or "://" in value:
            raise SettingError(
                f"{name} is shown in logs", "make it up to 64 characters, and not a URL."
            )
        case "secret" if not signing_key(value):
            raise SettingError(
                f"{name} must be whsec_ and at least 24 bytes in base64",
                'make one with `echo "whsec_$(openssl rand -base64 32)"`.',
            )
        case "routing_key" if not re.fullmatch(r"[!-~]{32}", value):
            raise SettingError(
                f"{name} must be 32 characters", "copy the Integration Key from PagerDuty."
            )
        case "headers" if not value.isascii():
            raise SettingError(f"{name} must be ASCII", "encode it as the receiver expects.")
        case "services" | "exclude" if len(value) > MAX_SERVICES:
            raise SettingError(f"{name} has more than {MAX_SERVICES} globs", "use wider ones.")
        case "max_overhead" if value >= MAX_OVERHEAD:
            raise SettingError(f"{name} is {value:.0%}, which caps nothing", 'write it as "2%".')
        case _ if key.endswith("_env") and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", value):
            raise SettingError(
                f"{name} must be the name of a variable", 'write it as "HOOK_URL", without a $.'
            )


def check_entry(key: str, entry: str, name: str) -> None:
    """For the name of a label or a header."""
    if key != "labels":
        if not _HEADER_NAME.fullmatch(entry):  # it may be a whole header, secret and all
            raise SettingError(f"{name} has an invalid name", 'write each as Name = "value".')
        if _OWN_HEADERS.fullmatch(entry):
            raise SettingError(f"{name}.{entry} is a header that fastpath sets", "remove it.")
    elif entry in OWN_LABELS:
        raise SettingError(
            f"{name}.{entry} is a label that fastpath sets itself", "choose another name."
        )
    elif not re.fullmatch(r"(?!__)[A-Za-z_][A-Za-z0-9_]*", entry):
        nearest = re.sub(r"[^A-Za-z0-9]+", "_", entry[:80]).lstrip("_0123456789") or "team"
        raise SettingError(
            f"{name}.{entry[:80]} is not a valid label name", f"did you mean {nearest}?"
        )


def rule_mistakes(rule: Mapping[str, object], name: str) -> Iterator[SettingError]:
    given = {key for key, value in rule.items() if value is not False and value not in (None, {})}
    if given <= {"service", "route", "port", "reason", "expires"}:
        yield SettingError(
            f"{name} does nothing", "give it ignore, accept, min_ratio, thresholds or labels."
        )
    if "ignore" in given and given.intersection(_ACTIONS):
        yield SettingError(
            f"{name} has ignore, which cancels the rest of the rule", "keep one or the other."
        )
    if "expires" in given and "accept" not in given:
        yield SettingError(
            f"{name}.expires ends only an accept, so this rule would last for ever", "remove it."
        )
    if "accept" in given and "reason" not in given:
        yield SettingError(f"{name}.reason is missing", "say why the change is accepted.")
    if "accept" in given and "expires" not in given:
        yield SettingError(
            f"{name}.expires is missing", "give the date on which the acceptance ends."
        )


def receiver_mistakes(
    written: Mapping[str, object], checked: Mapping[str, Any], name: str
) -> Iterator[SettingError]:
    given = {key for key, value in written.items() if value is not None}
    sources = {
        key: [k for k in (key, f"{key}_file", f"{key}_env") if k in given] for key in CREDENTIALS
    }
    headers = [header.lower() for key in sources.pop("headers") for header in checked.get(key, ())]
    for keys in sources.values():
        if len(keys) > 1:
            yield SettingError(f"{name} has {' and '.join(keys)}", "keep one.")
    if len(set(headers)) < len(headers):
        yield SettingError(f"{name} has a header twice", "keep one.")
    if len(headers) > MAX_HEADERS:
        yield SettingError(f"{name} has more than {MAX_HEADERS} headers", "remove some.")
    if "format" in given and "format" not in checked:
        return  # what it needs is unknown
    pagerduty = checked.get("format") == "pagerduty"
    if not sources[needed := "routing_key" if pagerduty else "url"]:
        yield SettingError(f"{name}.{needed} is missing", f"add it, {needed}_file or {needed}_env.")
    if sources["routing_key"] and not pagerduty:
        yield SettingError(f"{name}.routing_key is for PagerDuty", 'add format = "pagerduty".')


def overall_mistakes(settings: Settings) -> Iterator[SettingError]:
    """Those that only show once every file is read."""
    own = max((rule.labels for rule in settings.rules), key=len, default={})
    for what, count, limit in (
        ("receivers", len(settings.receivers), MAX_RECEIVERS),
        ("rules", len(settings.rules), MAX_RULES),
        ("labels", len(settings.labels | own), MAX_LABELS),
    ):
        if count > limit:
            yield SettingError(f"there are more than {limit} {what}", "remove some.")
    if bool(settings.dashboard.tls_cert) != bool(settings.dashboard.tls_key):
        yield SettingError("dashboard.tls_cert and tls_key go together", "set both, or neither.")
    for name, count in Counter(settings.receiver_names).items():
        if count > 1:
            yield SettingError(f"{count} receivers are named {name}", "give each its own name.")


def _is_url(url: str) -> bool:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        plain = url.isprintable() and " " not in url
        return parts.scheme in ("http", "https") and bool(host) and parts.port != 0 and plain
    return False
