"""Postgres's programs: an existing build, or conda-forge's, installed once into the cache folder."""

import asyncio
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import click
import platformdirs

from memory_project.cli.postgres.locks import locked

NEW_DATABASE_MAJOR = 18


def find_programs(major: int | None) -> Path:
    """The `bin` folder for data of that major version, or for new data."""
    if named := os.environ.get("RECALLD_POSTGRES_BIN"):
        return _checked(Path(named).expanduser().resolve(), major)
    return _installed(major or NEW_DATABASE_MAJOR)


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
    # Root's server runs as another user, to whom root's home is closed.
    return (
        platformdirs.site_cache_path("recalld")
        if os.geteuid() == 0
        else platformdirs.user_cache_path("recalld")
    )


def _installed(major: int) -> Path:
    prefix = _cache_dir() / f"postgres-{major}"
    complete = prefix / ".complete"
    if complete.exists():
        return prefix / "bin"
    umask = os.umask(0o022)  # that other user must be able to read the install too
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with locked(prefix.parent / "install.lock"):
            if not complete.exists():
                click.echo(f"Installing Postgres {major} and pgvector into {prefix} (once)...", err=True)
                shutil.rmtree(prefix, ignore_errors=True)
                with tempfile.TemporaryDirectory(dir=prefix.parent) as downloads:
                    asyncio.run(_install(major, prefix, Path(downloads)))
                complete.touch()
    except Exception as error:  # rattler's errors share no base class
        raise click.ClickException(
            f"Could not install Postgres into {prefix}: {str(error).rstrip('.')}. Without a network, set "
            "RECALLD_POSTGRES_BIN to a build that has pgvector, or DATABASE_URL to a server."
        ) from error
    finally:
        os.umask(umask)
    return prefix / "bin"


async def _install(major: int, prefix: Path, downloads: Path) -> None:
    import rattler  # a large library that only the first run needs

    records = await rattler.solve(
        ["conda-forge"],
        [f"postgresql {major}.*", "pgvector 0.8.*"],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=True)
    click.echo(err=True)  # the progress bar leaves its line open
