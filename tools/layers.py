# SPDX-License-Identifier: GPL-2.0
"""Checks that the module keeps the shape that Documentation/internals.md describes.

Usage: layers.py TREE
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

# A folder may include only those after it, so there can be no cycle. Each transport
# stands just above transport/, and only main.c may include one.
LAYERS = ("admin", "sock", "mcast", "rma", "endpoint", "proto", "transport", "mem", "core", "wire")
LONGEST_HEADER = 300
LARGEST_PART = 1 / 4

INCLUDE = re.compile(r'^#include ["<]([^">]+)[">]', re.M)
FUNCTION = re.compile(r"\b(rdg_\w+)\(")
PROTOTYPE = re.compile(r"^(?!static|typedef)\w[^\n(;={]*\b(\w+)\([^;{]*\);", re.M)
KERNEL_DOC = re.compile(r"^/\*\*\n \* (\w+)\(\) - (?:(?!\*/).)*^ \* Context: ", re.M | re.S)

Sources = dict[Path, str]


def is_private(header: Path, sources: Sources) -> bool:
    return "internal.h" in (header.name, *INCLUDE.findall(sources[header]))


def include_fault(source: Path, header: Path, sources: Sources) -> str | None:
    """Returns why the file `source` must not include `header`, if it must not."""
    if source.parent == header.parent:
        return None
    if is_private(header, sources) and source.parts[0] != "admin":
        return "is private to its folder"
    if source == Path("main.c"):
        return None
    if len(header.parts) > 2:
        return "names a transport, which only main.c may"
    if LAYERS.index(header.parts[0]) < LAYERS.index(source.parts[0]):
        return "is in a higher layer"
    return None


def check_includes(sources: Sources) -> Iterator[str]:
    for source, text in sources.items():
        for name in INCLUDE.findall(text):
            header = next((path for path in (source.parent / name, Path(name)) if path in sources),
                          None)
            if ".." in name:
                yield f"{source}: {name} must be named from the top of net/rdg"
            elif header and (fault := include_fault(source, header, sources)):
                yield f"{source}: {header} {fault}"


def check_sizes(sources: Sources) -> Iterator[str]:
    lines: Counter[str] = Counter()
    for source, text in sources.items():
        count = text.count("\n")
        lines[source.parts[0]] += count
        if source.suffix == ".h" and count > LONGEST_HEADER:
            yield f"{source}: has {count} lines, and a header may have {LONGEST_HEADER}"
    for folder, count in lines.items():
        if count > LARGEST_PART * lines.total():
            yield f"{folder}: has {count} of {lines.total()} lines, which is over a quarter"


def check_contracts(sources: Sources) -> Iterator[str]:
    documented = {name for text in sources.values() for name in KERNEL_DOC.findall(text)}
    for source, text in sources.items():
        # No other folder can include the headers of a transport.
        if source.suffix == ".h" and not is_private(source, sources) and len(source.parts) == 2:
            for name in sorted(set(PROTOTYPE.findall(text)) - documented):
                yield f"{source}: {name}() has no kernel-doc with a Context"


def check_guide(guide: Path, sources: Sources) -> Iterator[str]:
    functions = {name for text in sources.values() for name in FUNCTION.findall(text)}
    for name in sorted(set(FUNCTION.findall(guide.read_text())) - functions):
        yield f"{guide.name}: there is no function {name}()"


def main() -> None:
    tree = Path(sys.argv[1])
    module = tree / "net/rdg"
    sources = {path.relative_to(module): path.read_text()
               for path in sorted(module.rglob("*.[ch]"))}
    # Every layer includes the tracepoints, so they count as a part of core/.
    sources[Path("core/events.h")] = (tree / "include/trace/events/rdg.h").read_text()

    faults = [f"{source}: is in no layer" for source in sources
              if source.parts[0] not in (*LAYERS, "main.c")]
    faults = faults or [*check_includes(sources), *check_sizes(sources), *check_contracts(sources),
                        *check_guide(tree / "Documentation/internals.md", sources)]
    if faults:
        sys.exit("\n".join(faults))


main()
