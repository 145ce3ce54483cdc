import sys

from armproxy.protocol.text import one_line


def test_a_character_is_cleaned_alike_whatever_stands_beside_it():
    """The line break keeps the second text from the quick way through."""
    printable = "".join(filter(str.isprintable, map(chr, range(sys.maxunicode + 1))))
    assert one_line(printable) + " " == one_line(printable + "\n")


def test_a_runners_command_is_broken_in_text_that_is_otherwise_printable():
    assert one_line("a ##[error]b ##vso[c") == "a ## [error]b ## vso[c"
