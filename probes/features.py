"""What the running kernel offers beyond Linux 5.10, by its BTF and never by its version."""

from dataclasses import dataclass

from fastpath.probes.btf import Types


@dataclass(frozen=True)
class Rings:
    """The shape of io_uring's tracepoints, which has changed several times."""

    submit: str  # the one whose first argument is the request
    completion_by_address: bool


@dataclass(frozen=True)
class Features:
    cast: int | None = None  # the BTF id of bpf_rdonly_cast, which allows direct loads
    rings: Rings | None = None
    sends: bool = True  # off where it lacks what sends.bpf.c reads


def detect(types: Types) -> Features:
    return Features(types.function("bpf_rdonly_cast"), _rings(types))


def _rings(types: Types) -> Rings | None:
    complete = types.tracepoint_arguments("io_uring_complete")
    for submit, arguments in (("io_uring_submit_req", 1), ("io_uring_submit_sqe", 2)):
        if complete in (3, 7) and types.tracepoint_arguments(submit) == arguments:
            return Rings(submit, completion_by_address=complete == 3)
    return None
