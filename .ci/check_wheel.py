"""Fail unless the wheel holds every file of every package, and nothing else."""

import subprocess
import sys
import zipfile
from pathlib import Path

NOT_SHIPPED = {"benchmarks", "harness", "tests"}


def expected_files() -> set[str]:
    packages = {marker.parent.name for marker in Path().glob("*/__init__.py")} - NOT_SHIPPED
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "templates", *packages]
    names = subprocess.run(listing, capture_output=True, text=True, check=True).stdout.splitlines()
    return {
        f"memory_project/{name}" if name.startswith("templates/") else name
        for name in names
        if Path(name).exists()
    }


def main(wheel: str) -> None:
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    expected = expected_files()
    faults = [f"missing from the wheel: {name}" for name in sorted(expected - shipped)]
    faults += [f"should not be in the wheel: {name}" for name in sorted(shipped - expected)]
    if faults:
        sys.exit("\n".join(faults))
    print(f"{wheel} holds the {len(shipped)} files that it should.")


if __name__ == "__main__":
    main(sys.argv[1])
