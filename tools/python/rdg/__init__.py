# SPDX-License-Identifier: MIT
"""Reliable datagram sockets over RDMA and TCP. rdg.rpc has calls over them."""

from . import rpc
from ._endpoint import create_datagram_endpoint
from ._socket import (RDG_DELIVERY_TIMEOUT, RDG_DEST_EVENTS, RDG_DRAIN, RDG_MAX_DATAGRAM,
                      RDG_PEER_EVENTS, RDG_PKTINFO, RDG_RECVERR, RDG_REUSEPORT, SOL_RDG, Socket,
                      socket)

__all__ = ["RDG_DELIVERY_TIMEOUT", "RDG_DEST_EVENTS", "RDG_DRAIN", "RDG_MAX_DATAGRAM",
           "RDG_PEER_EVENTS", "RDG_PKTINFO", "RDG_RECVERR", "RDG_REUSEPORT", "SOL_RDG", "Socket",
           "create_datagram_endpoint", "rpc", "socket"]
