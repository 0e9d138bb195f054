"""`scripts/package`: build one artefact, its bill of materials and the folder's checksums."""

import argparse
import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path

from distribution import deb, image, payload, rpm, sbom, wheels
from distribution.release import MACHINES, ROOT, Release, sha256
from distribution.tools import BuildError, require

_TOOLS = {
    "deb": {"dpkg-deb": "dpkg"},
    "rpm": {"rpmbuild": "rpm (Debian, Ubuntu) or rpm-build (Fedora)"},
    "image": {"buildah": "buildah"},
}
_ARTEFACTS = (".deb", ".rpm", ".oci.tar", sbom.SUFFIX)


def main() -> int:
    args = _parse(sys.argv[1:])
    os.umask(0o022)
    try:
        for tool, package in _TOOLS[args.kind].items():
            require(tool, package)
        print(_build(args))
    except (BuildError, OSError) as error:
        print(f"scripts/package: {error}", file=sys.stderr)
        return 2
    return 0


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/package",
        description="Build a package from the locked dependencies, and print its path.",
        epilog="For an image, arguments after -- go to `buildah build`.",
    )
    parser.add_argument("kind", choices=_TOOLS)
    native = next((a for a, machine in MACHINES.items() if machine == platform.machine()), None)
    parser.add_argument(
        "--arch", choices=MACHINES, default=native, required=not native, help="default: this host's"
    )
    parser.add_argument("--output", type=Path, default=ROOT / "dist", help="default: dist/")
    parser.add_argument(
        "--revision", type=int, default=1, help="raise it to package the same version again"
    )
    parser.add_argument(
        "--base", metavar="IMAGE", help="has apt, or else Python and BCC; default: Debian 12"
    )
    split = words.index("--") if "--" in words else len(words)
    args = parser.parse_args(words[:split])
    args.buildah = words[split + 1 :]
    if args.revision < 1:
        parser.error("--revision counts from 1")
    if args.kind != "image" and (args.base or args.buildah):
        parser.error("--base and the arguments after -- are only for an image")
    return args


def _build(args: argparse.Namespace) -> Path:
    release = Release.of_checkout(args.arch, args.revision)
    output: Path = args.output.resolve()
    output.mkdir(parents=True, exist_ok=True)
    libraries = wheels.fetch(release)
    bill = sbom.render(release, libraries)
    with tempfile.TemporaryDirectory(prefix="fastpath-package-") as name:
        work = Path(name)
        tree = work / "tree"
        payload.lay_out(tree, release, libraries, bill)
        if args.kind == "image":
            built = image.build(tree, release, work, args.base, args.buildah)
        else:
            built = (rpm if args.kind == "rpm" else deb).build(tree, release, work)
        artefact = Path(shutil.move(built, output / built.name))
    artefact.with_name(artefact.name + sbom.SUFFIX).write_text(bill)
    files = sorted(path for path in output.iterdir() if path.name.endswith(_ARTEFACTS))
    (output / "SHA256SUMS").write_text("".join(f"{sha256(f)}  {f.name}\n" for f in files))
    return artefact


if __name__ == "__main__":
    raise SystemExit(main())
