"""Find Postgres's programs, or install conda-forge's build into the cache folder."""

import asyncio
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import platformdirs

from memory_project.cli.postgres.locks import locked

NEW_DATABASE_MAJOR = 18
COMPLETE = ".complete"  # This is the last file that an install writes.


def find_programs(major: int | None) -> Path:
    """Return the `bin` folder that suits data of this major version, or new data if no version is given."""
    if named := os.environ.get("RECALLD_POSTGRES_BIN"):
        return _checked(Path(named).expanduser().resolve(), major)
    return _installed(major or NEW_DATABASE_MAJOR)


def update(major: int) -> bool:
    """Install the newest build of this major version, and return whether it differs from the present one.

    It goes into a new folder, because the server of another data folder may be running from the old one.
    """
    with _installing(major):
        builds = _builds(major)
        number = max(builds, default=-1) + 1
        return _install(major, _prefix(major, number), present=builds.get(number - 1))


def major_version(programs: Path) -> int:
    banner = subprocess.run([programs / "postgres", "--version"], capture_output=True, text=True).stdout
    if not (match := re.search(r"\(PostgreSQL\) (\d+)", banner)):
        raise click.ClickException(f"{programs / 'postgres'} does not run on this machine.")
    return int(match[1])


def _checked(programs: Path, major: int | None) -> Path:
    if not all((programs / name).is_file() for name in ("postgres", "initdb", "pg_ctl")):
        raise click.ClickException(
            f"RECALLD_POSTGRES_BIN is {programs}, which does not hold postgres, initdb and pg_ctl."
        )
    if major and (found := major_version(programs)) != major:
        raise click.ClickException(
            f"The data was made by Postgres {major}, but RECALLD_POSTGRES_BIN holds Postgres {found}. "
            f"Point it at version {major}, or unset it."
        )
    return programs


def _cache_dir() -> Path:
    if named := os.environ.get("RECALLD_CACHE_DIR"):
        return Path(named).expanduser().resolve()
    # When we are root, the server runs as another user, who cannot read root's home folder.
    return (
        platformdirs.site_cache_path("recalld")
        if os.geteuid() == 0
        else platformdirs.user_cache_path("recalld")
    )


def _prefix(major: int, number: int) -> Path:
    return _cache_dir() / (f"postgres-{major}-update-{number}" if number else f"postgres-{major}")


def _builds(major: int) -> dict[int, Path]:
    """Return the finished installs by their numbers. The first is 0, and each update takes the next."""
    updates = _cache_dir().glob(f"postgres-{major}-update-*")
    numbers = [0, *(int(end) for path in updates if (end := path.name.rpartition("-")[2]).isdigit())]
    return {
        number: _prefix(major, number) for number in numbers if (_prefix(major, number) / COMPLETE).exists()
    }


def _installed(major: int) -> Path:
    if not _builds(major):
        with _installing(major):
            if not _builds(major):
                _install(major, _prefix(major, 0), present=None)
    builds = _builds(major)
    return builds[max(builds)] / "bin"


@contextmanager
def _installing(major: int) -> Iterator[None]:
    """Let one process install at a time, and turn any failure into a sentence."""
    cache = _cache_dir()
    umask = os.umask(0o022)  # The user that runs the server must be able to read the install.
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with locked(cache / "install.lock"):
            yield
    except Exception as error:  # rattler's errors share no base class.
        raise click.ClickException(
            f"Could not install Postgres {major} into {cache}: {str(error).rstrip('.')}. Without a network, "
            "set RECALLD_POSTGRES_BIN to a build that has pgvector, or DATABASE_URL to a server."
        ) from error
    finally:
        os.umask(umask)


def _install(major: int, prefix: Path, *, present: Path | None) -> bool:
    """Install the newest packages unless `present` already has them, and return whether anything was
    installed.

    Neither Postgres nor pgvector is ever downgraded.
    """
    import rattler  # This is a large library that only an install needs.

    # conda keeps a file called NAME-VERSION-BUILD.json for each package.
    had = {path.stem for path in present.glob("conda-meta/*.json")} if present else set()
    wanted = {"postgresql": f"{major}.*", "pgvector": "0.8.*"}
    for name, version, _ in (package.rsplit("-", 2) for package in had):
        if name in wanted:
            wanted[name] += f",>={version}"
    with tempfile.TemporaryDirectory(dir=prefix.parent) as downloads:
        records = asyncio.run(
            rattler.solve(
                ["conda-forge"],
                [f"{name} {versions}" for name, versions in wanted.items()],
                gateway=rattler.Gateway(cache_dir=Path(downloads, "index")),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
        )
        if had == {f"{record.name.normalized}-{record.version}-{record.build}" for record in records}:
            return False
        click.echo(f"Installing Postgres {major} and pgvector into {prefix}...", err=True)
        shutil.rmtree(prefix, ignore_errors=True)
        asyncio.run(
            rattler.install(records, prefix, cache_dir=Path(downloads, "packages"), show_progress=True)
        )
    click.echo(err=True)  # The progress bar does not end its line.
    (prefix / COMPLETE).touch()
    return True
