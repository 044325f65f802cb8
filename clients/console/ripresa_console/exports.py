"""A whole list as a CSV file that a spreadsheet reads rightly, sent page by page."""

import asyncio
import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from aiohttp import web
from google.protobuf.timestamp_pb2 import Timestamp

import ripresa
from ripresa.transport import items_of
from ripresa_console.numbers import browsers_decimal_mark
from ripresa_console.page import Page

Row = Sequence[str | int | Timestamp]

_CALL_SECONDS = 15
# Without it, Excel does not take the file for UTF-8.
_BYTE_ORDER_MARK = "\ufeff"
# Some spreadsheets skip spaces before a formula, or take its signs in full width.
_BLANK, _FORMULA_SIGN = r"[\s\x00-\x1f\ufeff]", r"[=+\-@\uff1d\uff0b\uff0d\uff20]"
_NOT_READ_AS_TEXT = re.compile(
    rf"""
    {_BLANK}* {_FORMULA_SIGN}
    # A number or a date, which would lose its leading zeros, its last digits or its spelling.
    | (?= \D* \d ) (?:
        [\d\s.,:/%()$€£e+-] | [ap]m
        | (?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec) [a-z]{{0,6}}+
    )++ \Z
    # A truth value, or an error such as #N/A.
    | (?: true | false | \#[a-z]\S* ) \Z
    # An apostrophe, so that taking one off always gives the text as it was written.
    | '
    """,
    re.VERBOSE | re.IGNORECASE,
)
# A spreadsheet that expects another separator than the file's takes no notice of our quotes, and
# begins a cell after each of these. By the file's separator: where such a cell needs an apostrophe.
_SPLITS_TO_MARK = {
    separator: re.compile(rf"""(?<={split})(?='|(?:(?!{split}){_BLANK}|")*+{_FORMULA_SIGN})""")
    for separator, split in ((",", r"[;\t\r\n]"), (";", r"[,\t\r\n]"))
}


async def stream(
    page: Page,
    name: str,
    request: Any,
    columns: Sequence[str],
    rows_of: Callable[[Any], Iterable[Row]],
) -> web.StreamResponse:
    """`request` lists the items, and `rows_of` writes one of them."""
    request.page_size, request.page_token = 200, ""
    # Until the first page has come, an error can still be shown as a page.
    found = await asyncio.wait_for(page.client.call(request), _CALL_SECONDS)
    # Where numbers have a decimal comma, spreadsheets expect semicolons.
    mark = browsers_decimal_mark(page.request.headers.get("accept-language", ""))
    separator = ";" if mark == "," else ","
    response = web.StreamResponse()
    response.content_type, response.charset = "text/csv", "utf-8"
    file_name = f"{name}-{datetime.now(UTC):%Y-%m-%d}.csv"
    response.headers["content-disposition"] = f'attachment; filename="{file_name}"'
    await response.prepare(page.request)
    await response.write(_BYTE_ORDER_MARK.encode() + as_csv([columns], separator))
    try:
        while True:
            rows = (row for item in items_of(found) for row in rows_of(item))
            await response.write(as_csv(rows, separator))
            if not found.next_page_token:
                return response
            request.page_token = found.next_page_token
            found = await asyncio.wait_for(page.client.call(request), _CALL_SECONDS)
    except (ripresa.Error, TimeoutError):
        # With no last chunk the download fails. The row is for a reader who keeps what came.
        await response.write(as_csv([[page.words["export"]["cut_short"]]], separator))
        if transport := page.request.transport:
            transport.close()
        return response


def as_csv(rows: Iterable[Row], separator: str) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_ALL)
    writer.writerows([_cell(value, separator) for value in row] for row in rows)
    return text.getvalue().encode()


def _cell(value: str | int | Timestamp, separator: str) -> str | int:
    if isinstance(value, Timestamp):
        # The one form of a time that spreadsheets read in every language.
        return f"{value.ToDatetime():%Y-%m-%d %H:%M:%S}" if value.seconds else ""
    if isinstance(value, int):
        return value
    marked = _SPLITS_TO_MARK[separator].sub("'", value)
    return f"'{marked}" if _NOT_READ_AS_TEXT.match(value) else marked
