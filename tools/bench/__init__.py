# SPDX-License-Identifier: GPL-2.0
"""`make bench`. Documentation/performance.md gives the method."""
