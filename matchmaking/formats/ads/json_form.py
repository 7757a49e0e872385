"""One ad as `-json` prints it."""

import json

from matchmaking.classad import ClassAd, ClassAdSyntaxError
from matchmaking.formats.ads.cursor import Cursor
from matchmaking.formats.errors import FormatError

# HTCondor leaves some control characters in strings unescaped.
_DECODER = json.JSONDecoder(strict=False)


def read_json_ad(cursor: Cursor) -> ClassAd:
    try:
        data, end = _DECODER.raw_decode(cursor.text, cursor.at)
        ad = ClassAd.from_json(data)
    except json.JSONDecodeError as error:
        if error.pos >= cursor.limit or _is_cut(cursor, error):
            raise cursor.unended() from None
        message = f"This is not valid JSON: {error.msg.removesuffix(' at')}."
        raise FormatError(cursor.place(error.pos), message) from None
    except ClassAdSyntaxError as error:
        message = f"An attribute of this ad cannot be read: {error.message}."
        raise FormatError(cursor.place(), message) from None
    except (RecursionError, ValueError):
        message = "This ad is nested too deeply, or holds a number of thousands of digits."
        raise FormatError(cursor.place(), message) from None
    if end > cursor.limit:
        raise cursor.unended()
    cursor.take(end)
    return ad


def _is_cut(cursor: Cursor, error: json.JSONDecodeError) -> bool:
    return cursor.is_on_last_line(error.pos) and not cursor.text.rstrip().endswith("]")
