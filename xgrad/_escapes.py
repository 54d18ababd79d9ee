"""Text from users' files and exceptions, made safe to write and to show."""

from __future__ import annotations

import re

# Control characters, those that reverse the direction of text, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Python holds a byte of a file name that is not UTF-8 as this code point plus the byte.
_BYTE_OFFSET = 0xDC00


def _escape(found: re.Match[str]) -> str:
    byte = ord(found[0]) - _BYTE_OFFSET
    return f"\\x{byte:x}" if 0x80 <= byte <= 0xFF else ascii(found[0])[1:-1]


def printable(line: str) -> str:
    r"""Spell out what a terminal would obey or UTF-8 cannot hold: ESC becomes ``\x1b``."""
    return _UNPRINTABLE.sub(_escape, line)
