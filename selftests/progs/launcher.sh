#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Usage: launcher.sh HOST COMMAND...
#
# Stands in for ssh, which the guests lack. The test runs the command on the other node.
shift
echo "$@" >/tmp/mpi/new
exec mv /tmp/mpi/new /tmp/mpi/command
