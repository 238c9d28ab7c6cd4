# SPDX-License-Identifier: MIT
"""Sockets."""

from __future__ import annotations

import os
import socket as _std
from typing import Any

from . import _lib

SOL_RDG = 918
RDG_RECVERR = 1
RDG_DELIVERY_TIMEOUT = 2
RDG_DEST_EVENTS = 3
RDG_PEER_EVENTS = 4
RDG_PKTINFO = 5
RDG_REUSEPORT = 11
RDG_DRAIN = 16
RDG_MAX_DATAGRAM = 1 << 20


class Socket(_std.socket):
    """What rdg.socket() returns.

    Python parses addresses by a socket's family, and does not know rdg's. So it is told that
    this is an IPv6 socket, and is given IPv4 addresses in their mapped form.
    """

    def __init__(self, family: int, fileno: int) -> None:
        super().__init__(_std.AF_INET6, _std.SOCK_DGRAM, 0, fileno)
        self._family = _std.AddressFamily(family)

    @property
    def family(self) -> _std.AddressFamily:
        return self._family

    def _mapped(self, address: Any) -> Any:
        if not isinstance(address, tuple) or len(address) < 2:
            raise TypeError(f"an address is a tuple (host, port), not {address!r}")
        host, *rest = address
        if not host:
            host = "0.0.0.0" if self._family == _std.AF_INET else "::"
        elif not _is_ipv4(host):
            found = _std.getaddrinfo(host, None, self._family, _std.SOCK_DGRAM)[0][4]
            host = found[0]
            if len(rest) == 1:
                rest += found[2:]
        return (host if ":" in host else f"::ffff:{host}", *rest)

    def bind(self, address: Any) -> None:
        super().bind(self._mapped(address))

    def connect(self, address: Any) -> None:
        super().connect(self._mapped(address))

    def connect_ex(self, address: Any) -> int:
        return super().connect_ex(self._mapped(address))

    def sendto(self, data: Any, *flags_and_address: Any) -> int:
        flags, address = (0, *flags_and_address) if len(flags_and_address) == 1 \
            else flags_and_address
        return super().sendto(data, flags, self._mapped(address))

    def sendmsg(self, buffers: Any, ancdata: Any = (), flags: int = 0, address: Any = None) -> int:
        return super().sendmsg(buffers, ancdata, flags, address and self._mapped(address))

    def dup(self) -> Socket:
        other = Socket(self._family, os.dup(self.fileno()))
        other.settimeout(self.gettimeout())
        return other


def _is_ipv4(host: Any) -> bool:
    try:
        _std.inet_pton(_std.AF_INET, host)
    except (OSError, TypeError):
        return False
    return True


def socket(family: int = _std.AF_UNSPEC) -> Socket:
    """Opens an rdg socket, which takes both IPv4 and IPv6 addresses.

    With AF_INET or AF_INET6, a host's name stands for an address of that family, and "" for
    that family's wildcard.
    """
    if family not in (_std.AF_UNSPEC, _std.AF_INET, _std.AF_INET6):
        raise ValueError("the family is that of the addresses: AF_INET, AF_INET6 or AF_UNSPEC")
    fd = _lib.socket(None, 0)
    if fd < 0:
        raise _lib.last_error()
    return Socket(family, fd)
