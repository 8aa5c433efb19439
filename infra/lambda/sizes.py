"""Prints the size of each function that `sam build` made, and fails if one is over Lambda's limits."""

from __future__ import annotations

import shutil
import sys
import tempfile
from pathlib import Path

BUILD = Path(".aws-sam/build")
MIB = 1 << 20
# The first is for one archive uploaded directly, the second for a function with its layers.
MAX_ZIPPED = 50 * MIB
MAX_UNZIPPED = 250 * MIB


def unzipped(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def zipped(folder: Path) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        return Path(shutil.make_archive(f"{scratch}/code", "zip", folder)).stat().st_size


def main() -> None:
    layer, functions = BUILD / "Renderers", [file.parent for file in BUILD.glob("*/bootstrap")]
    if len(functions) != len(list(Path("functions").iterdir())):
        sys.exit(f"{BUILD} holds {len(functions)} functions: each crate in functions/ needs one")
    too_large = []
    for folder in [*sorted(functions), layer]:
        packed, whole = zipped(folder), unzipped(folder)
        print(f"{folder.name:20} {packed / MIB:5.1f} MiB zipped {whole / MIB:6.1f} MiB unzipped")
        if packed > MAX_ZIPPED or (folder != layer and whole + unzipped(layer) > MAX_UNZIPPED):
            too_large.append(folder.name)
    if too_large:
        sys.exit(f"over Lambda's limits: {', '.join(too_large)}")


if __name__ == "__main__":
    main()
