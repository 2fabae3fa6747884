"""Finds secrets by the heading of their column, in CSV, Markdown and SQL's `INSERT`. No I/O."""

import codecs
import re
from collections.abc import Iterator

from harness_antigravity.tools.material.assignments import Span, is_stand_in, is_translation

_HEADING = re.compile(
    rb"(?:[\w -]{0,30}[ _-])?(?:\w{0,20}(?:passw(?:or)?d|passphrase|secret)|pwd"
    rb"|(?:api|access|auth|refresh|secret)[ _-]?(?:key|token))",
    re.IGNORECASE,
)
_AROUND_CELL = b" \t\r\n\"'`*"
_CSV_FILE = re.compile(r"\.[ct]sv\b[^/]*$", re.IGNORECASE)
#: A row of headings, the rule under it, and the rows that follow.
_MARKDOWN_TABLE = re.compile(rb"(?m)^[^\n|]*+\|.*+\n(?=[^\n-]*+-)[ \t|:-]++\r?\n(?:[^\n|]*+\|.*+\n?)++")
# A cell's pattern takes the whole cell. Its group `value` is the text, and `last` matches at a row's end.
_CSV_CELL = rb'(?P<value>(?: *+(?:"[^"]*+")++)?[^%b\n]*+)(?:%b|(?P<last>\n)|\Z)'
_MARKDOWN_CELL = re.compile(rb"(?m)(?:^[ \t]*+\|)?(?P<value>(?:\\.|[^|\n])*+)(?:\||(?P<last>\n)|\Z)")
_SQL_TEXT = rb"'(?:\\.|''|[^'\\])*+'"
_SQL_PART = _SQL_TEXT + rb"|\((?:" + _SQL_TEXT + rb"|[^'()])*+\)|[^'(),]"
#: From the names of the columns to the end of the last row.
_SQL_TABLE = re.compile(
    rb"(?i)insert into [^(;]{1,100}+\(([^'();]++\)\s*+values(?:\s*+,?\s*+\((?:%b|,)*+\))++)" % _SQL_PART
)
_SQL_CELL = re.compile(rb"(?P<value>(?:%b)*+)(?:,|(?P<last>\))[^(]*+\(?)" % _SQL_PART)


def secret_cells(path: str, text: bytes) -> Iterator[Span]:
    """Each cell under a heading such as `Password` or `API key`."""
    if is_translation(path):
        return
    if _CSV_FILE.search(path):
        start = len(codecs.BOM_UTF8) if text.startswith(codecs.BOM_UTF8) else 0
        delimiter = re.escape(max((b",", b";", b"\t", b"|"), key=text.partition(b"\n")[0].count))
        yield from _under_headings(re.compile(_CSV_CELL % (delimiter, delimiter)).finditer(text, start))
    for table in _MARKDOWN_TABLE.finditer(text):
        yield from _under_headings(_MARKDOWN_CELL.finditer(text, *table.span()))
    for table in _SQL_TABLE.finditer(text):
        cells = _under_headings(_SQL_CELL.finditer(text, *table.span(1)))
        # Without quotes, it is a parameter or an expression.
        yield from ((start, end) for start, end in cells if text[start - 1] == text[end] == ord("'"))


def _under_headings(cells: Iterator[re.Match[bytes]]) -> Iterator[Span]:
    """The secrets among a table's cells, of which the first row has the headings."""
    secret_columns: set[int] = set()
    row = column = 0
    for cell in cells:
        value = cell["value"].strip(_AROUND_CELL)
        if row == 0 and _HEADING.fullmatch(value):
            secret_columns.add(column)
        elif column in secret_columns and not is_stand_in(value):
            start = cell.start("value") + cell["value"].index(value)
            yield start, start + len(value)
        row, column = (row + 1, 0) if cell["last"] else (row, column + 1)
        if row and not secret_columns:
            return
