"""The catalogue's rules, over every kind of evidence that the counts alone can give."""

import itertools
import re
from pathlib import Path
from typing import get_args

import pytest

from fastpath.monitor.diagnosis.catalogue import FAMILIES, possible_causes, recognised_cause
from fastpath.monitor.diagnosis.catalogue.__main__ import page
from fastpath.monitor.diagnosis.facts import Before, Facts, Symptom
from fastpath.monitor.records import Route, Runtime, Syscall, Tls
from tests.support.programs import ROOT

CAUSES = [cause for family in FAMILIES for cause in family.CAUSES]
USER, KERNEL = Tls(mode="user"), Tls(mode="kernel")
PROGRAMS = ["apache2", "lighttpd", "vsftpd", "smbd", "proftpd", "gunicorn", "uwsgi", "postgres"]
WITHOUT_STACKS = [
    Facts(runtime=runtime, program=program, route=route, symptom=symptom, before=before, **more)
    for runtime, program, route, symptom, before, more in itertools.product(
        [None, *get_args(Runtime)],
        PROGRAMS,
        get_args(Route),
        get_args(Symptom),
        [None, Before(route="file_to_socket")],
        [{"regressed": True}, {"shrinkage": 9}],
    )
]


def test_the_docs_are_the_catalogue():
    assert (ROOT / "docs/causes.md").read_text() == page(), "make the page anew, as it says"


def test_ids_are_unique_and_a_tested_fix_has_a_test():
    assert len({cause.id for cause in CAUSES}) == len(CAUSES)
    here = Path(__file__)
    files = {*here.parent.glob("test_*.py"), ROOT / "tests/guest/test_kernels.py"} - {here}
    named = set(re.findall(r'"([a-z0-9-]+)\??"', "".join(file.read_text() for file in files)))
    assert {cause.id for cause in CAUSES if cause.tested and cause.fixable} <= named


def test_counts_alone_single_out_only_what_a_program_cannot_do_at_all():
    recognised = {cause.id for cause in map(recognised_cause, WITHOUT_STACKS) if cause}
    assert recognised == {"nginx-cache-bypass", "nginx-proxy", "node-send", "script-relay"}


def test_nobody_is_told_to_rewrite_a_loop_that_was_not_seen():
    listed = {cause.id for facts in WITHOUT_STACKS for cause in possible_causes(facts)}
    assert not [each for each in listed if each.startswith(("native", "rust"))]


def test_a_program_that_never_was_fast_gets_only_what_was_measured():
    facts = Facts(
        runtime="native", route="file_to_socket", symptom="rebuffered", shrinkage=9, regressed=True
    )
    assert (recognised_cause(facts), possible_causes(facts)) == (None, [])


def test_a_refusal_beside_calls_that_work_is_only_possible():
    def refused(moved):
        call = Syscall(name="sendfile", calls=9, errors=1, bytes=moved, refusal="EINVAL")
        return Facts(runtime="native", route="file_to_socket", syscalls=[call])

    assert recognised_cause(refused(0)).id == "refused-descriptors"
    assert recognised_cause(refused(1 << 30)) is None
    assert [cause.id for cause in possible_causes(refused(1 << 30))] == ["refused-descriptors"]


@pytest.mark.parametrize(
    ("runtime", "tls", "earlier", "host_has_ktls", "cause"),
    [
        ("nginx", USER, None, True, "tls"),
        ("nginx", USER, None, False, "tls-host-no-ktls"),
        ("nginx", USER, KERNEL, True, "ktls-lost"),
        ("nginx", Tls(mode="refused", errno="ENOENT"), KERNEL, False, "ktls-no-module"),
        ("native", Tls(mode="refused", errno="EINVAL"), None, True, "ktls-refused"),
        ("go", USER, None, True, "tls-no-ktls"),
        ("nginx", KERNEL, None, True, None),
    ],
)
def test_tls_in_user_space_explains_a_copy(runtime, tls, earlier, host_has_ktls, cause):
    facts = Facts(
        runtime=runtime,
        route="file_to_socket",
        symptom="rebuffered",
        tls=tls,
        before=Before(tls=earlier),
        host_has_ktls=host_has_ktls,
    )
    assert getattr(recognised_cause(facts), "id", None) == cause
