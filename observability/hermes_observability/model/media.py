"""Images, audio and files become their type and size."""

import re

from hermes_observability._util.jsonable import field

_DATA_URI = re.compile(r"data:([\w.+-]{1,40}\\{0,3}/[\w.+-]{1,80})?(?:;[\w.=-]{1,60}){0,4};base64,")
_PIECE = 32_768
_PAYLOAD = re.compile(rf"[A-Za-z0-9+/=_%-]{{1,{_PIECE}}}|\\{{1,3}}/|(?:\r?\n|\\n)(?=[A-Za-z0-9+/]{{60}})")
_PARTS = {
    "image": "image",
    "image_url": "image",
    "input_image": "image",
    "audio": "audio",
    "input_audio": "audio",
    "video": "video",
    "video_url": "video",
    "document": "file",
    "file": "file",
    "input_file": "file",
}


def without_data_uris(text: str, limit: int) -> tuple[str, bool]:
    """The first `limit` characters once base64 data URIs are replaced, and whether that is all of it."""
    pieces, position, room = [], 0, limit
    while room > 0 and (uri := _DATA_URI.search(text, position, position + room + 400)):
        end = uri.end()
        while payload := _PAYLOAD.match(text, end):
            end = payload.end()
        # Code that builds a URI has the prefix and no data.
        size = _decoded_size(text, uri.end(), end)
        note = _placeholder((uri[1] or "data").replace("\\", ""), size) if size > 3 else text[uri.start() : end]
        pieces += [text[position : uri.start()], note]
        room -= uri.start() - position + len(note)
        position = end
    rest = text[position : position + max(room, 0)]
    return "".join([*pieces, rest]) if pieces else rest, position + len(rest) == len(text)


def placeholder_of(part: object) -> str | None:
    """What stands for a content part that is not text, in any provider's format. None for anything else."""
    kind = field(part, "type")
    if kind is None:
        kind = next((name for name in ("image", "document", "video") if field(field(part, name), "source")), None)
    if not isinstance(kind, str) or kind not in _PARTS:
        return None
    inner = field(part, kind)
    holders = (part, inner, field(part, "source"), field(inner, "source"))
    media_type = _first(holders, "media_type", "mimeType", "mime_type")
    if not isinstance(media_type, str):
        extension = _first(holders, "format")
        media_type = f"{_PARTS[kind]}/{extension}" if isinstance(extension, str) else _PARTS[kind]
    data = _first(holders, "data", "bytes", "file_data")
    address = _first(holders, "url", "image_url", "file_url", "file_id") or (inner if isinstance(inner, str) else None)
    for text in (data, address):
        if isinstance(text, str) and (uri := _DATA_URI.match(text)):
            return _placeholder(uri[1] or media_type, _decoded_size(text, uri.end(), len(text)))
    if isinstance(data, str | bytes):
        return _placeholder(media_type, len(data) if isinstance(data, bytes) else _decoded_size(data, 0, len(data)))
    return f"[{media_type}: {address} ]" if isinstance(address, str) else None


def _first(holders: tuple[object, ...], *names: str) -> object:
    values = (field(holder, name) for name in names for holder in holders)
    return next((value for value in values if isinstance(value, str | bytes)), None)


def _decoded_size(text: str, start: int, end: int) -> int:
    return (end - start - text.count("=", max(start, end - 2), end)) * 3 // 4


def _placeholder(media_type: str, size: int) -> str:
    return f"[{media_type}, {size} bytes]"
