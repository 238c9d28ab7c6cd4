# SPDX-License-Identifier: GPL-2.0
"""No released name goes, or changes its meaning.

What is expected comes from the release itself, so there is no list to keep. Each
test makes a table of facts with the release and another with today's code. The
second must hold all of the first, and may hold more.
"""

import json
import re
import socket
import subprocess
import tempfile

import regions as r
from admin_lib import JOIN, patience, query, run_all, start_monitor, wait_for_peer
from admin_sysctl import SYSCTL, documented
from groups import TO, member_on, sender_to
from lib import TRACING, scenario, total, tune, wait_for_count, wait_until
from netlink import NLA_F_NESTED, Netlink, attributes
from release_lib import releases, today
from sockets import Sockets

guard = scenario(only="releases", load=False)


def check_kept(released, current, what):
    assert released, f"the release has no {what}"
    broken = [f"{name}: was {value!r}, is {current.get(name, 'gone')!r}"
              for name, value in released.items() if (name, value) not in current.items()]
    assert not broken, f"released {what} have changed:\n" + "\n".join(broken)


def compiler(release, build, *arguments):
    """It includes the build's copy of each of the release's headers."""
    headers = sorted(path.name for path in release.source.glob("include/uapi/linux/*.h"))
    uapi = build.source / "include/uapi"
    return ["clang", "-xc", f"-I{uapi}", *(f"-include{uapi}/linux/{name}" for name in headers),
            *arguments]


def header_expressions(release):
    """Each constant, structure size, field offset and field size in the release's headers."""
    def output(*arguments):
        return subprocess.check_output(compiler(release, release, *arguments, "/dev/null"),
                                       text=True)

    names = re.findall(r"#define (\w*RDG\w*) \S", output("-E", "-dM"))
    for item in json.loads(output("-fsyntax-only", "-Xclang", "-ast-dump=json"))["inner"]:
        if not item.get("name", "").startswith("rdg_"):
            continue
        members = [member for member in item["inner"] if member["kind"].endswith("Decl")]
        if item["kind"] == "EnumDecl":
            names += [member["name"] for member in members]
            continue
        record = f"struct {item['name']}"
        names.append(f"sizeof({record})")
        for member in members:
            names.append(f"__builtin_offsetof({record}, {member['name']})")
            if not member["type"]["qualType"].endswith("[]"):
                names.append(f"sizeof((({record} *)0)->{member['name']})")
    # These count the names before them, so they grow.
    return [name for name in names if not re.fullmatch(r"__RDG_\w+_MAX|RDG_A_MAX", name)]


def evaluate(release, build, expressions, option):
    """A name that has gone fails the compilation, whose error says which."""
    lines = "".join(f'printf(_Generic(({text}), char *: "%s\\n", default: "%llu\\n"), '
                    f'_Generic(({text}), char *: ({text}), default: (long long)({text})));\n'
                    for text in expressions)
    with tempfile.TemporaryDirectory() as scratch:
        built = subprocess.run(
            compiler(release, build, option, "-idirafter", "/usr/include/x86_64-linux-gnu", "-w",
                     "-o", f"{scratch}/values", "-"),
            input=f"#include <stdio.h>\nint main(void) {{ {lines} }}", text=True,
            stderr=subprocess.PIPE)
        assert not built.returncode, built.stderr
        values = subprocess.check_output(f"{scratch}/values", text=True).splitlines()
    return dict(zip(expressions, values, strict=True))


@guard
def test_headers(a):
    for release in releases(a):
        expressions = header_expressions(release)
        assert {"AF_RDG", "RDG_A_PEER_STATE", "sizeof(struct rdg_report)"} <= {*expressions}
        for option in "-m64", "-m32":
            check_kept(*(evaluate(release, build, expressions, option)
                         for build in (release, today(a))), f"constants and sizes ({option})")


@guard
def test_settings(a):
    """Defaults may be tuned, but each value that the release's manual offers must still do."""
    def modes():
        return dict(map(str.split, a.run(f"stat -c '%n %a' {SYSCTL}/* {parameters}/*")
                        .stdout.splitlines()))

    parameters = "/sys/module/rdg/parameters"
    for release in releases(a):
        release.load(a)
        released = modes()
        today(a).load(a)
        check_kept(released, modes(), "sysctls and module parameters")

        manual = (release.source / "Documentation/operations.md").read_text()
        offered = {f"{directory}/{name}": values
                   for directory, prefix in ((SYSCTL, r"net\.rdg\."), (parameters, ""))
                   for name, values in documented(prefix, manual).items()}
        assert {*offered} == {path for path, mode in released.items() if mode == "644"}
        for path, values in offered.items():
            for value in reversed(values):
                a.write(path, value)
                assert a.read(path) == f"{value}\n", path

        today(a).load(a, "family=19 af_rds=1")
        assert a.read(f"{SYSCTL}/family") == "19\n"
        for family in 19, socket.AF_RDS:
            process = Sockets(a, family=family)
            process.open(a.ip)
            process.exit()


# The keys and columns whose values differ from run to run, or with tuning.
VARYING = {"node", "epoch", "qpn", "rtt_us", "state_ms", "tx_credits", "rx_credits", "flows",
           "inode", "pid", "reconnects", "reason", "max_sge", "links", "time"}
# The counters whose values follow from what the programs did, whatever the timing.
EXACT = re.compile(r"sockets|orphans|regions|pinned_pages|epochs|tx_(queued|delivered)|"
                   r"[rt]x_(datagrams|bytes)|rdma_(reads|writes|atomics)|leases_.*|"
                   r"(failed|send|rx_refused)_.*|rx_echoes|groups?(_streams|_members|_feeds)?")


def flatten(value, path, exact):
    """Yields each leaf's path with its value, or only with its type if the value may vary.

    Words, such as a state or a role, are names too, so they count even where numbers do not.
    """
    if isinstance(value, list):
        value = dict(enumerate(value if exact else value[:1]))
    if not isinstance(value, dict):
        is_word = isinstance(value, str) and path.rpartition("/")[2] not in VARYING and \
            not value.isdigit()
        yield path, value if exact or is_word else type(value).__name__
        return
    for key, inner in value.items():
        counted = path.endswith(("counters", "gauges"))
        steady = bool(EXACT.fullmatch(key)) if counted else key not in VARYING
        yield from flatten(inner, f"{path}/{key}", exact and steady)


def proc_table(node, name):
    """Columns go by position, since scripts cut them out."""
    heading, *rows = map(str.split, node.read(f"/proc/net/rdg/{name}").splitlines())
    return [{index: {title: cell} for index, (title, cell) in enumerate(zip(heading, row))}
            for row in rows]


def netlink_lengths(node, commands):
    """The length of each attribute that each dump holds. The command's JSON checks the values."""
    def lengths(attrs, path):
        for kind, value in attrs:
            if kind & NLA_F_NESTED:
                yield from lengths(attributes(value), f"{path}/{kind ^ NLA_F_NESTED}")
            # Type 1 is padding.
            elif kind != 1:
                yield f"{path}/{kind}/{len(value)} bytes"

    netlink = Netlink(node)
    found = {name: True for command, number in commands.items() for attrs in netlink.dump(number)
             for name in lengths(attrs, command)}
    netlink.process.exit()
    assert {name.partition("/")[0] for name in found} == {*commands}
    return found


class Scene:
    """Node a with something in each of its tables, made in the same way each time."""

    def __init__(self, a, b, build):
        self.a, self.b = a, b
        today(b).load(b)
        build.load(a)
        tune(a, b, failover_ms=600000, dead_timeout_ms=600000)
        b.run(JOIN)
        a.run(f"{JOIN} && rdg acl deny 192.0.2.200")

        self.pair = pair = r.Pair(a, b, source_port=4001)
        sock, word = pair.initiator, pair.local(8)
        cookie = r.get_mr(pair.owner, pair.remote(8))
        for operation in (r.transfer(cookie, word), r.write(cookie, word), r.write(cookie, word),
                          r.atomic(r.FADD, cookie, word, 1), r.transfer(cookie ^ 1, word)):
            pair.run(operation)
        r.rdg_get_mr(sock, pair.local(5000), r.MR_READ, peer=b.ip)
        pair.owner.send(b"unread", sock.name, times=3)
        sock.send(b"refused", (b.ip, 9), times=2)

        connected, orphan = (sock.owner.open(a.ip, port) for port in (4002, 4003))
        connected.connect(("192.0.2.9", 7))
        connected.send(100)
        orphan.send(200, ("192.0.2.9", 8))
        orphan.close()
        wait_for_count("failed_refused", a, least=2)
        wait_for_count("rx_datagrams", a, least=3)
        wait_for_peer(a, b.ip, unacked_bytes=0, alt_remote=b.ips[1])

    def listings(self, rdg, commands, exact):
        text = self.a.run(f"{rdg} -j -b -", input="\n".join(commands)).stdout
        return dict(flatten(dict(zip(commands, map(json.loads, text.splitlines()), strict=True)),
                            "", exact))

    def at_rest(self, rdg):
        """What can be compared value by value."""
        a = self.a
        proc = {"peers": proc_table(a, "peers")[:1], "sockets": proc_table(a, "sockets"),
                "counters": a.counters()}
        return dict(flatten(proc, "/proc", True)) | self.listings(rdg, [
            f"peer show {self.b.ip}", "socket", "dev", f"dev get {a.ip}", "acl", "path", "region",
            "stats"], True)

    def stir(self):
        """Adds what makes the counters move: a move, groups, and sockets that are held back."""
        a, b, pair = self.a, self.b, self.pair

        def each_is_held_back():
            sent = pair.owner.fill(30000, (a.ip, 4001)) + pair.initiator.fill(30000, pair.to)
            return not sent and all(total("tx_flow_stalls", node) and total("rx_flow_stalls", node)
                                    for node in (a, b))

        a.run(f"rdg peer move {b.ip} alternate")
        wait_for_peer(a, b.ip, state="up", path="alternate")
        member_on(a)
        member_on(b)
        sender_to(a, (a, b)).send(b"to all", TO)
        b.start("exec rdg perf server").expect("^Listening")
        wait_until(each_is_held_back, "both sockets are full")
        for node in a, b:
            wait_until(lambda: any(dest["waits_for"] == "receiver" for sock in query(node, "socket")
                                   for dest in sock["dests"]), "its sender waits")

    def in_motion(self, rdg):
        """What can be compared only by name, type and word."""
        a, b = self.a, self.b
        facts = self.listings(rdg, [
            "group", "socket show port 4001", f"ping -c1 -W {patience()} {b.ip}",
            f"perf calls -t 0.05 {b.ip}", "stats interval 0.01 count 1", f"peer show {b.ip}"],
            False)

        monitor = start_monitor(a, f"{rdg} -j monitor path")
        _, usage, metrics = (result.stdout for result in run_all(a, [
            f"{rdg} path add 203.0.113.0/24 via 198.51.100.0/24 && {rdg} path del 203.0.113.0/24",
            f"for word in '' $({rdg} help | grep OBJECT.*:= | "
            f"grep -o '[a-z]\\+'); do echo $word help; done | {rdg} -b -",
            f"{rdg} stats prometheus"]))
        for change in "add", "delete":
            facts.update(flatten(json.loads(monitor.readline()), f"/monitor/{change}", False))
        monitor.signal()
        for text in usage.split("Usage: ")[1:]:
            facts.update({f"rdg {text.split()[1]} takes {word}": True
                          for word in re.findall(r"-?\b[a-z]+|-[A-Z]\b", text)})
        return facts | dict(re.findall(r"# TYPE (\w+) (\w+)", metrics))

    def tracepoints(self):
        text = self.a.run(f"cd {TRACING}/events/rdg; grep -H '^print fmt' */format").stdout
        return {f"{line.partition('/')[0]} traces {field}": True for line in text.splitlines()
                for field in re.findall(r"(\w+)=%", line)}

    def end(self):
        self.a.clean()
        self.b.clean()


@scenario(only="releases", load=False, rxe=2)
def test_what_the_node_shows(a, b):
    """Counters, /proc, netlink, tracepoints, and the command's words and JSON."""
    def observe(build, commands):
        scene = Scene(a, b, build)
        facts = [scene.at_rest(rdg) for rdg in commands]
        scene.stir()
        shared = netlink_lengths(a, dumps) | scene.tracepoints()
        facts = [known | scene.in_motion(rdg) | shared for known, rdg in zip(facts, commands)]
        scene.end()
        return facts

    for release in releases(a):
        names = [name for name in header_expressions(release)
                 if re.fullmatch(r"RDG_CMD_\w+_GET", name)]
        dumps = {name: int(value)
                 for name, value in evaluate(release, release, names, "-m64").items()}
        released, = observe(release, [release.rdg])
        with_old, with_new = observe(today(a), [release.rdg, today(a).rdg])
        check_kept(released, with_old, "facts, as the released command shows them,")
        check_kept(released, with_new, "facts")
