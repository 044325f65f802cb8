"""conda-forge's build of PostgreSQL, for a machine that has none. It is fetched once, and kept."""

import asyncio
import fcntl
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import platformdirs

from ripresa_cli.local.processes import tied_to_parent
from ripresa_cli.output import Problem, say

CHANNEL = "conda-forge"
_TIMEOUT_SECONDS = 300


def postgres_binaries(major: int) -> Path:
    """The `bin` folder of this major version, which is fetched unless the cache has it."""
    target = cache_folder() / f"postgresql-{major}"
    if not target.exists():
        # In a process of its own, which can be stopped at once and takes its threads with it.
        command = [sys.executable, "-P", "-m", __name__, CHANNEL, str(major), str(target)]
        fetch = subprocess.run(
            tied_to_parent(command, signal.SIGKILL, ""),
            stdout=subprocess.PIPE,
            text=True,
            umask=0o022,
            start_new_session=True,
        )
        if not target.exists():
            cause = fetch.stdout.strip() or f"the fetch ended with status {fetch.returncode}"
            raise Problem(
                f"found no PostgreSQL {major}, and cannot fetch it from conda-forge ({cause}); "
                "try again, or install it and set RIPRESA_POSTGRES_BIN to its bin folder"
            )
    return target / "bin"


def cache_folder() -> Path:
    # Root must run PostgreSQL as another user, who cannot read root's home.
    if os.geteuid() == 0:
        return platformdirs.site_cache_path("ripresa")
    return platformdirs.user_cache_path("ripresa")


def _fetch_once(channel: str, major: str, target: Path) -> None:
    """`target` appears whole or not at all. Of several processes, one fetches and the rest wait."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if target.exists():
            return
        scratch = target.with_suffix(".partial")
        shutil.rmtree(scratch, ignore_errors=True)  # Left by a fetch that was interrupted.
        say(f"fetching PostgreSQL {major} from conda-forge into {target}", err=True)
        asyncio.run(_install(channel, major, scratch, target))
        os.sync()  # Or a power cut could keep the new name, and lose the files under it.
        (scratch / "files").rename(target)
        shutil.rmtree(scratch)


async def _install(channel: str, major: str, scratch: Path, target: Path) -> None:
    import rattler

    client = rattler.Client([rattler.networking.RetryMiddleware(1)], timeout=_TIMEOUT_SECONDS)
    packages = await rattler.solve(
        [channel],
        [f"postgresql {major}.*"],
        gateway=rattler.Gateway(scratch / "index", client=client),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    megabytes = sum(package.size or 0 for package in packages) / 1e6
    say(f"downloading {len(packages)} packages, {megabytes:.0f} MB", err=True)
    await rattler.install(
        packages,
        scratch / "files",
        # The programs have their own path written into them, and it must be the final one.
        alternative_target_prefix=target,
        cache_dir=scratch / "packages",
        client=client,
        execute_link_scripts=False,
        show_progress=False,
    )


if __name__ == "__main__":
    try:
        _fetch_once(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
    except Exception as error:  # rattler's errors have no common base.
        print(" ".join(str(error).split()))
        sys.exit(1)
