"""Rust and C++: a readable name outside the standard library, its line, and each fix applied."""

from types import SimpleNamespace

import pytest

from tests.support import suspects
from tests.support.answers import answer
from tests.support.lineup import origin
from tests.support.programs import peer
from tests.support.runtimes import assert_fast, build, from_conda_forge, place

pytestmark = pytest.mark.kernel


def parcels(*flags, rustc=None):
    options = ["-O", "--edition=2021", f"-Clinker={peer('gcc')}"]
    return [build("parcels.rs", rustc or peer("rustc"), *options, *flags) / "parcels"]


def archive(*flags):
    options = ["-O2", "-o", "archive"]
    return [build("archive.cc", peer("g++"), *options, *flags) / "archive"]


@pytest.mark.parametrize("debug", [True, False], ids=["with lines", "without"])
def test_rust(observer, debug):
    program = parcels(*["-g"] * debug)
    diagnosis = observer.run(program, "wrapped").diagnosis
    assert (diagnosis.cause, diagnosis.culprit.caller) == ("rust-send-loop", "parcels::send_parcel")
    assert diagnosis.culprit.location == (place("wrapped", "parcels.rs") if debug else None)
    assert_fast(observer.run(program, "sendfile"))


def test_rust_between_files(observer):
    diagnosis = observer.run(parcels("-g"), "save-wrapped").diagnosis
    assert diagnosis.cause == "rust-wrapped"
    assert diagnosis.culprit.caller == "parcels::send_parcel"
    assert_fast(observer.run(parcels("-g"), "save"))


def test_rust_does_not_splice_between_bare_sockets(observer):
    body = observer.file.read_bytes()

    def relay(mode):
        with origin(lambda connection: connection.sendall(body)) as upstream:
            process, port = suspects.start(observer.spawn, parcels("-g"), mode, upstream)
            return observer.see(SimpleNamespace(process=process, port=port), request=b"")

    diagnosis = relay("relay").diagnosis
    assert (diagnosis.cause, diagnosis.culprit.caller) == ("rust-no-splice", "parcels::relay")
    assert diagnosis.culprit.location == place("relay", "parcels.rs")
    assert_fast(relay("relay-splice"))


@pytest.mark.full
@pytest.mark.timeout(600)
@pytest.mark.parametrize("debug", [True, False], ids=["with lines", "without"])
def test_a_current_rust_copies_a_plain_file(observer, debug):
    program = parcels(*["-g"] * debug, rustc=from_conda_forge("rust") / "rustc")
    finding = observer.run(program, "copy")
    culprit = finding.diagnosis.culprit
    assert finding.toolchain.startswith("rustc 1.")
    assert (finding.diagnosis.cause, culprit.caller) == ("rust-send-loop", "parcels::send_parcel")
    assert culprit.location == (place("copy", "parcels.rs") if debug else None)
    assert_fast(observer.run(program, "sendfile"))


@pytest.mark.parametrize("flags", [[], ["-gdwarf-4"], ["-gdwarf-5", "-gz"]], ids=" ".join)
def test_cpp(observer, flags):
    diagnosis = observer.run(archive(*flags), "loop").diagnosis
    assert answer(diagnosis) == ["native-send-loop" if flags else "native-send-loop?"]
    # Only debug information knows of a function that was inlined.
    assert diagnosis.culprit.caller == f"archive::Sender<16384>::{'step' if flags else 'pump'}"
    calls = [place(call, "archive.cc") for call in ("read", "write")]
    assert diagnosis.culprit.location in (calls if flags else [None])
    assert_fast(observer.run(archive(*flags), "sendfile"))
