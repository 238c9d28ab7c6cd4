# SPDX-License-Identifier: GPL-2.0
"""The releases in selftests/releases, as tools/vm/releases.sh has built them."""

from dataclasses import dataclass
from pathlib import Path

from admin_lib import VERSION
from lib import Skip, context
from vm.qemu import TOP


@dataclass(frozen=True)
class Build:
    version: str
    source: Path
    module: Path
    programs: Path

    @property
    def rdg(self):
        return self.programs / "rdg"

    def load(self, node, params=""):
        """Replaces the node's module, once its sockets have closed."""
        node.unload()
        node.load(params, module=self.module)
        shown = node.run("cat /sys/module/rdg/version", check=False).stdout.strip()
        # The first release does not show its version.
        assert (shown or "0.1.0") == self.version


def today(node):
    return Build(VERSION, TOP, node.machine.module, context.out / "bin")


def releases(node):
    """Returns each release, built for the node's kernel."""
    builds = []
    for line in (TOP / "selftests/releases").read_text().splitlines():
        if line.startswith("#"):
            continue
        version, commit = line.split()
        tree = node.machine.directory / "releases" / version
        if not tree.exists():
            raise Skip(f"release {version} is commit {commit[:12]}, which this checkout's "
                       "history lacks")
        builds.append(Build(version, tree, tree / "guest.ko", tree / "bin"))
    return builds
