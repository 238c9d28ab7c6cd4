# SPDX-License-Identifier: MIT
"""librdg and callbacks.c, as ctypes sees them. The structures are those of the C code."""

import ctypes
from ctypes import (POINTER, Structure, c_char_p, c_int, c_size_t, c_uint16, c_uint32, c_uint64,
                    c_void_p, py_object)
from pathlib import Path
from typing import Any

MAX_PAYLOAD = 1 << 30
ADDRESS_TEXT = 72
ONE_WAY = 0x1
REUSEPORT = 0x1
REPLIED, HANDLER_FAILED, NOT_RUN, MAY_HAVE_RUN = range(4)
ARRIVED, CANCELLED, DONE, RELEASED = range(4)

Address = c_uint32 * 7


class Request(Structure):
    _fields_ = [("sender", Address), ("flags", c_uint32), ("depth", c_uint32),
                ("header", c_void_p), ("header_len", c_size_t),
                ("data", c_void_p), ("len", c_size_t), ("user", c_void_p)]


class Ticket(Structure):
    _fields_ = [("post", py_object), ("number", c_uint64), ("call", c_void_p)]


class Options(Structure):
    _fields_ = [("callbacks", c_void_p * 5), ("flags", c_uint32), ("max_payload", c_uint32),
                ("max_clients", c_uint32), ("client_calls", c_uint32), ("client_bytes", c_uint64),
                ("total_bytes", c_uint64), ("pin_bytes", c_uint64), ("reserved", c_uint64 * 6)]


class CallArgs(Structure):
    _fields_ = [("data", c_void_p), ("len", c_size_t), ("header", c_void_p),
                ("header_len", c_size_t), ("reply", c_void_p), ("reply_size", c_size_t),
                ("callback", c_void_p * 2), ("flags", c_uint32), ("timeout_ms", c_uint32),
                ("depth", c_uint32), ("reserved", c_uint32 * 9)]


_path = next(Path(__file__).parent.glob("_librdg*.so"), None)
if not _path:
    raise ImportError("this is rdg's source; install it, or run make and use build/python")
# The callbacks make Python objects, so the interpreter's lock stays held.
_library = ctypes.PyDLL(str(_path), use_errno=True)


def _function(name: str, result: Any, *arguments: Any, library: ctypes.CDLL = _library) -> Any:
    # Indexing gives an object of our own, so other users of the library keep their types.
    function = library[name]
    function.restype, function.argtypes = result, arguments
    return function


strerror = _function("rdg_strerror", c_char_p, c_int)
socket = _function("rdg_socket", c_int, c_void_p, c_int)
local_address = _function("rdg_local_address", c_int, c_int, c_void_p)
address_make = _function("rdg_address_make", c_int, c_void_p, c_char_p, c_uint16)
address_host = _function("rdg_address_host", c_char_p, c_void_p, c_char_p)
address_port = _function("rdg_address_port", c_uint16, c_void_p)
messenger_open = _function("python_open", c_void_p, c_void_p, POINTER(Options), py_object, c_int)
messenger_close = _function("rdg_messenger_close", c_int, c_void_p)
messenger_fd = _function("rdg_messenger_fd", c_int, c_void_p)
messenger_socket = _function("rdg_messenger_socket", c_int, c_void_p)
messenger_run = _function("rdg_messenger_run", c_int, c_void_p, c_int)
call_start = _function("python_call", c_int, c_void_p, c_void_p, POINTER(CallArgs),
                       POINTER(Ticket))
call_cancel = _function("python_cancel", None, POINTER(Ticket))
reply = _function("python_reply", None, c_void_p, c_int, c_void_p, c_size_t, POINTER(Ticket))

_get_buffer = _function("PyObject_GetBuffer", c_int, py_object, c_void_p, c_int,
                        library=ctypes.pythonapi)
_release_buffer = _function("PyBuffer_Release", None, c_void_p, library=ctypes.pythonapi)
_Buffer = c_void_p * 11  # a Py_buffer, which begins with the address


def memory_of(data: Any) -> Any:
    """The address of contiguous bytes. ctypes itself gives that only for writable ones."""
    buffer = _Buffer()
    _get_buffer(data, buffer, 0)
    address = buffer[0]
    _release_buffer(buffer)
    return address


def describe(code: int) -> str:
    text: bytes = strerror(code)
    return text.decode(errors="replace")


def last_error() -> OSError:
    code = ctypes.get_errno()
    return OSError(code, describe(code))
