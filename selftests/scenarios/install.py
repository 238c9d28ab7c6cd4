# SPDX-License-Identifier: GPL-2.0
"""Installing, as a user would. An emulated guest compiles for minutes."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from admin_lib import VERSION, ping
from lib import scenario
from vm.qemu import TOP

ROOT = "/tmp/machine/root"
# The build takes half an hour with two cores to itself, and other tests run beside it.
BUILD_TIMEOUT = 5400

# A writable copy of the host, which has the guest's kernel installed and cannot see the checkout.
# Only the RDMA modules are there, to spare depmod four thousand others.
MACHINE = f"""set -e
modprobe overlay
mkdir -p /tmp/machine/{{root,upper,work}}
mount -t overlay -o lowerdir=/,upperdir=/tmp/machine/upper,workdir=/tmp/machine/work root {ROOT}
cd {ROOT}
for dir in proc sys dev; do mount --rbind /$dir $dir; done
for dir in "$RDG_TOP" "$RDG_OUT" /tmp /lib/modules; do
    mkdir -p ".$dir"
    mount -t tmpfs hidden ".$dir"
done
mkdir -p ".$RDG_KERNEL"
mount --bind "$RDG_KERNEL" ".$RDG_KERNEL"
modules={ROOT}/lib/modules/$(uname -r)
mkdir $modules
ln -s "$RDG_KERNEL/build" $modules/build
cd "$RDG_KERNEL"/lib/modules/*
cp -r --parents modules.order modules.builtin* kernel/drivers/infiniband/core kernel/fs/configfs \\
    $modules
"""


def inside(node, command, timeout=120, **options):
    return node.run(f"chroot {ROOT} env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/tmp "
                    f"bash -ec {shlex.quote('cd /tmp; ' + command)}", timeout, **options)


def on_host(*argv, cwd=TOP, check=True):
    environment = {name: value for name, value in os.environ.items() if "MAKE" not in name}
    result = subprocess.run(list(map(str, argv)), cwd=cwd, env=environment, text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert not check or not result.returncode, result.stdout
    return result


def headers_of(node):
    return (node.machine.directory / "kernel/build").resolve()


def files(prefix):
    return " ".join([f"{prefix}/bin/rdg {prefix}/include/linux/rdg{{,_netlink}}.h",
                     f"{prefix}/share/man/man[78]/rdg.[78]* /lib/modprobe.d/rdg.conf",
                     f"{prefix}/share/bash-completion/completions/rdg {prefix}/include/rdg.h",
                     f"{prefix}/share/man/man3/librdg.3* {prefix}/lib/python3*/dist-packages/rdg",
                     "/usr/lib/*/libfabric/librdg-fi.so"])


def check_installed(node, other, prefix):
    assert len(inside(node, f"ls -d {files(prefix)}").stdout.split()) == 11
    inside(node, "cc -fsyntax-only -xc -", input="#include <linux/rdg.h>\nint f = AF_RDG;")
    other.load()
    inside(node, f"modprobe rdg; {ping(other.ip)}")
    family = inside(node, "cc -xc - $(pkg-config --cflags --libs librdg); ./a.out || echo $?; "
                    "python3 -c 'import rdg; rdg.socket().bind((\"\", 4000))'", 300,
                    input="#include <rdg.h>\nint main(void) { return rdg_family(); }")
    assert family.stdout == "18\n", family
    assert "provider: rdg" in inside(node, "fi_info -p rdg").stdout
    assert inside(node, "rdg -V; modinfo -F version rdg").stdout == f"rdg {VERSION}\n{VERSION}\n"

    rules = inside(node, "rdg acl deny 192.0.2.9; rdg acl save >/etc/rdg/rules; rmmod rdg; "
                   "modprobe rdg family=19; rdg acl; sysctl -n net.rdg.family; rmmod rdg")
    assert rules.stdout == "deny 192.0.2.9/32\n19\n", rules
    faulty = inside(node, "echo acl deny all >>/etc/rdg/rules; modprobe rdg", check=False)
    assert faulty.status and "/etc/rdg/rules:2: " in faulty.stderr, faulty
    node.run("test ! -e /sys/module/rdg")


def check_removed(node, prefix):
    left = inside(node, f"ls -d {files(prefix)}", check=False).stdout
    left += inside(node, "cd /lib/modules; find . -name 'rdg*'; sed -n /rdg/p */modules.dep").stdout
    assert not left, left
    inside(node, "test -s /etc/rdg/rules")


@scenario(only="6.1", long=True, reboot=True, load=False)
def test_packages(a, b):
    packages = a.machine.out / "deb"
    on_host("apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", "dkms", "lsb-release",
            cwd=packages)
    a.run(f"{MACHINE} cp {packages}/*.deb {ROOT}/tmp", 120)
    # The host's triggers, such as man-db's, would take minutes.
    inside(a, "dpkg --no-triggers -i lsb-release_*.deb; dpkg --no-triggers -i dkms_*.deb", 300)
    inside(a, "dpkg --no-triggers -i *rdg*.deb || ! cat /var/lib/dkms/rdg/*/build/make.log",
           BUILD_TIMEOUT)
    assert inside(a, "dkms status rdg").stdout.endswith(": installed\n")
    assert inside(a, "dpkg-query -W rdg-dkms rdg-tools").stdout.split()[1::2] == [VERSION] * 2
    check_installed(a, b, "/usr")
    inside(a, "dpkg --no-triggers --purge rdg-dkms rdg-tools librdg1 librdg-dev python3-rdg "
           "rdg-libfabric", 300)
    check_removed(a, "/usr")


@scenario(only="6.1", long=True, reboot=True, load=False)
def test_clone(a, b):
    """The host does the `make` before `make install`: test_packages has a guest compile."""
    # The guest has a /tmp of its own, but sees the host's /var/tmp.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as clone:
        on_host("git", "clone", "--depth=1", TOP.as_uri(), clone)
        on_host("make", f"KDIR={headers_of(a)}", cwd=clone)
        a.run(MACHINE, 120)
        inside(a, f"make -C {clone} install", BUILD_TIMEOUT)
        check_installed(a, b, "/usr/local")
        inside(a, f"make -C {clone} uninstall")
        check_removed(a, "/usr/local")


@scenario(only="6.1", long=True)
def test_without_libfabric():
    with tempfile.TemporaryDirectory() as scratch:
        # pkg-config sees only what the command needs.
        for name in "libmnl", "json-c":
            path = on_host("pkg-config", "--path", name).stdout.strip()
            Path(scratch, f"{name}.pc").symlink_to(path)
        result = on_host("env", f"PKG_CONFIG_LIBDIR={scratch}", "make", "deb", f"O={scratch}/out")
        assert "Left out the provider for libfabric" in result.stdout, result.stdout
        built = {path.name.split("_")[0] for path in Path(scratch, "out/deb").glob("*.deb")}
        assert "librdg1" in built and "rdg-libfabric" not in built, built


@scenario(only="6.1", long=True, load=False)
def test_ofed(a):
    """On the host, against a mock whose header and symbol version show in the module."""
    headers = headers_of(a)
    release = a.run("uname -r").stdout.strip()
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, "ofed/x86_64", release)
        (tree / "include/rdma").mkdir(parents=True)
        make = ["make", "install", f"O={scratch}/out", f"KDIR={headers}", f"OFED={scratch}/ofed",
                f"DESTDIR={scratch}/root"]
        refusal = on_host(*make, check=False)
        assert refusal.returncode and f"has no Module.symvers for {release}" in refusal.stdout

        (tree / "include/rdma/rdma_cm.h").write_text(
            '#include_next <rdma/rdma_cm.h>\n#pragma once\nMODULE_INFO(ofed, "mock");\n')
        # As for any external module, the path is that of its build directory.
        (tree / "Module.symvers").write_text(
            f"0x12345678\trdma_listen\t{tree}/drivers/infiniband/core/rdma_cm\tEXPORT_SYMBOL\t\n")
        on_host(*make)
        module = f"{scratch}/root/lib/modules/{release}/extra/rdg.ko"
        assert "mock" in on_host("/sbin/modinfo", "-F", "ofed", module).stdout
        versions = on_host("/sbin/modprobe", "--dump-modversions", module).stdout
        assert "0x12345678\trdma_listen\n" in versions

        on_host("make", "uninstall", make[-1])
        assert not [path for path in Path(scratch, "root").rglob("*") if path.is_file()]
