"""Prints the figures that the docs quote, as Markdown. Run it with nothing else running."""

import argparse
import os
import platform
import re
from importlib.metadata import distributions, version
from pathlib import Path
from pkgutil import resolve_name

import psutil

from benchmarks.options import Options

# A section is a function from Options to tables. Its module is imported only if it runs.
USUAL = {
    "race": "against_mlagents:race",
    "shapes": "against_mlagents:shapes",
    "players": "against_mlagents:players",
    "sb3": "against_sb3:tables",
    "api": "api:tables",
    "environments": "environments:tables",
    "files": "files:tables",
}
LONG = {
    "learning": "learning:tables",
    "auto": "auto:tables",
    "scenes": "scenes:tables",
    "scaling": "scaling:tables",
    "soak": "soak:tables",
    "devices": "devices:tables",
}
SECTIONS = USUAL | LONG


def machine(peer: Path | None) -> str:
    info = Path("/proc/cpuinfo")  # On Linux, platform.processor() gives only the architecture.
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    versions = [f"{name} {version(name)}" for name in ("drillyard", "torch", "numpy", "grpcio", "onnxruntime")]
    if peer:
        libraries = [str(folder) for folder in peer.glob("lib/*/site-packages")]
        versions += {f"ML-Agents {found.version}" for found in distributions(name="mlagents", path=libraries)}
    return (
        f"{model[1] if model else platform.processor()}, {psutil.cpu_count()} logical cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB; {platform.system()}, Python {platform.python_version()}; "
        f"{', '.join(versions)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    sections = f"{', '.join(USUAL)}; and, only when named: {', '.join(LONG)}"
    add = parser.add_argument
    add("sections", nargs="*", default=list(USUAL), metavar="SECTION", help=sections)
    add("--peer", default=os.getenv("DRILLYARD_PEER"), metavar="DIR", help="ML-Agents' environment ($DRILLYARD_PEER)")
    add("--quick", action="store_true", help="run at a tiny size, only to check that it works")
    add("--only", nargs="+", default=[], metavar="ROW", help="measure only these rows; wildcards work")
    add("--seeds", nargs="+", type=int, default=[], metavar="N", help="for the sections that learn")
    add("--variants", nargs="+", default=[], metavar="YAML", help="replace auto's choices, as in 'target_kl: null'")
    given = parser.parse_args()
    if unknown := [name for name in given.sections if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]!r}. The sections are {sections}")
    peer = Path(given.peer).absolute() if given.peer else None
    if peer and not (peer / "bin" / "mlagents-learn").exists():
        parser.error(f"{peer} has no bin/mlagents-learn. Make the environment with benchmarks/race/install-peer")
    options = Options(peer, given.quick, tuple(given.only), tuple(given.seeds), tuple(given.variants))
    print(machine(peer))
    for name in given.sections:
        print(f"\n## {name}", flush=True)
        for table in resolve_name(f"benchmarks.{SECTIONS[name]}")(options):
            for line in table.markdown():
                print(line, flush=True)


if __name__ == "__main__":
    main()
