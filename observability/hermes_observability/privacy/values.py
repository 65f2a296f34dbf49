"""Makes any value fit for the journal: plain JSON, redacted, and then cut."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from hermes_observability._util.json_text import may_be_json, readable
from hermes_observability._util.jsonable import describe, to_plain, valid_unicode
from hermes_observability.model.media import placeholder_of, without_data_uris
from hermes_observability.model.spans import Json, Message
from hermes_observability.privacy.cutting import cut_start, cut_text, cut_value
from hermes_observability.privacy.known import KnownSecrets
from hermes_observability.privacy.redaction import Redactor, mask
from hermes_observability.privacy.rules.names import Name, secret_name
from hermes_observability.privacy.structures import value_under

LABEL_CHARS = 256
# Read past a cut and then thrown away, so that a secret across the cut is seen whole.
_MARGIN = 16_384
_BASE64 = re.compile(r"[A-Za-z0-9+/=\n]{40,}")
_UNTOUCHED_KEPT = 4096
_SHORT_CHARS = 1000  # what each string still keeps once a value has used up its room


class Cleaned(NamedTuple):
    """A value that is fit for the journal, the kinds of secret masked in it, and whether it was cut."""

    value: Json
    masked: list[str]
    cut: bool


class _Notes:
    """What happened to one value."""

    def __init__(self, room: int, seen: KnownSecrets) -> None:
        self.seen = seen
        self.kinds: dict[str, None] = {}
        self.cut = False
        self.room = room

    def mark_cut(self) -> None:
        self.cut = True

    def take(self, cleaned: Cleaned) -> str:
        text: str = cleaned.value
        self.kinds.update(dict.fromkeys(cleaned.masked))
        self.cut |= cleaned.cut
        self.room -= len(text)
        return text


class Cleaner:
    """A maker of values that are fit for the journal.

    For one thread at a time. An error in the redactor is passed on, so that the caller can drop the content.
    """

    def __init__(self, redactor: Redactor, max_chars: int) -> None:
        self._redactor = redactor
        self._max_chars = max_chars
        self._untouched: set[object] = set()  # a tool's result comes again as a message, and keys come often
        self._label = lru_cache(maxsize=4096)(lambda text: self._text(text, LABEL_CHARS, None).value)

    def clean(self, value: object, seen: KnownSecrets | None = None) -> Cleaned:
        """`seen` holds the secrets of the conversation so far, and gains those in this value."""
        return self._until_known(lambda notes: self._value(value, notes), seen)

    def clean_message(self, message: Message, seen: KnownSecrets | None = None) -> Cleaned:
        """The limit holds for each of its texts: the content, the reasoning and each call's arguments."""
        return self._until_known(lambda notes: self._message(message, notes), seen)

    def label(self, value: object) -> str:
        """For an attribute's value or a name. It is the same in every conversation, so an id can go through it."""
        label: str = self._label(value if type(value) is str else describe(value))
        return label

    def name(self, text: str, seen: KnownSecrets) -> str:
        """A label that a model chose, such as a tool's name, which may hold a secret of its conversation."""
        name: str = self._text(text, LABEL_CHARS, seen).value if seen and any(seen.find(text)) else self.label(text)
        return name

    def learn(self, text: str, seen: KnownSecrets) -> None:
        """Note the secrets in an earlier part of a conversation, which is not being recorded."""
        self._redactor.learn(self._readable(text, self._max_chars + 2 * _MARGIN)[0], seen)

    def _until_known(self, clean: Callable[[_Notes], Json], seen: KnownSecrets | None) -> Cleaned:
        """A secret that one part of a value names may stand bare in an earlier part, so a new one means a second go."""
        seen = KnownSecrets() if seen is None else seen
        known, notes = len(seen), _Notes(4 * self._max_chars, seen)
        value = clean(notes)
        if len(seen) > known and not isinstance(value, str):
            value = clean(notes := _Notes(4 * self._max_chars, seen))
        return Cleaned(value, list(notes.kinds), notes.cut)

    def _value(self, value: object, notes: _Notes) -> Json:
        cleaned = self._walk(to_plain(value, self._max_chars // 2, notes.mark_cut), notes)
        bounded = cut_value(cleaned, self._max_chars)
        notes.cut |= bounded is not cleaned
        return bounded

    def _message(self, message: Message, notes: _Notes) -> Message:
        def text(value: str) -> str:
            return notes.take(self._text(value, self._max_chars, notes.seen))

        content = message.get("content")
        cleaned: Message = {"role": self.label(message["role"]), "content": None if content is None else text(content)}
        if "reasoning" in message:
            cleaned["reasoning"] = text(message["reasoning"])
        if "tool_calls" in message:
            cleaned["tool_calls"] = [
                {
                    "id": self.label(call["id"]),
                    "type": "function",
                    "function": {
                        "name": self.name(call["function"]["name"], notes.seen),
                        "arguments": text(call["function"]["arguments"]),
                    },
                }
                for call in message["tool_calls"]
            ]
        if "tool_call_id" in message:
            cleaned["tool_call_id"] = self.label(message["tool_call_id"])
        if "name" in message:
            cleaned["name"] = self.name(message["name"], notes.seen)
        return cleaned

    def _walk(self, value: object, notes: _Notes, name: Name | None = None) -> Json:
        if isinstance(value, str):
            text = notes.take(self._text(value, self._max_chars if notes.room > 0 else _SHORT_CHARS, notes.seen))
            if name is None or (start := value_under(name, text)) is None:
                return text
            return text[:start] + self._masked(text[start:], name, notes)
        if isinstance(value, list):
            return [self._walk(item, notes, name) for item in self._affordable(value, notes)]
        if isinstance(value, dict):
            return self._walk_mapping(value, notes)
        if name and name.kind == "password" and type(value) is int and value_under(name, str(value)) == 0:
            return self._masked(str(value), name, notes)
        if type(value) is int and value > 999 and (number := self._text(str(value), LABEL_CHARS, notes.seen)).masked:
            return notes.take(number)
        return value

    def _walk_mapping(self, mapping: dict[str, Json], notes: _Notes) -> Json:
        if any(key in mapping for key in ("data", "source", "input_audio")) and (media := _inline_media(mapping)):
            return self._walk(media, notes)
        cleaned: dict[str, Json] = {}
        for key in self._affordable(list(mapping), notes):
            # Lists of variables and headers come as {"name": "DB_PASSWORD", "value": ...}.
            named = mapping.get("name", mapping.get("key")) if key == "value" else key
            name = secret_name(named[-80:]) if isinstance(named, str) else None
            label = notes.take(self._text(key, LABEL_CHARS, notes.seen))
            if label in cleaned:
                label = f"{label} ({len(cleaned) + 1})"
            cleaned[label] = self._walk(mapping.get(key, "[more left out]"), notes, name)
        return cleaned

    def _affordable(self, items: list[Json], notes: _Notes) -> Iterator[Json]:
        for item in items:
            if notes.room < -self._max_chars - 20 * _SHORT_CHARS:
                notes.cut = True
                yield f"[cut from {len(items)} items]"
                return
            yield item

    def _masked(self, secret: str, name: Name, notes: _Notes) -> str:
        notes.seen.learn(secret, name.kind)
        notes.kinds[name.kind] = None
        return mask(name.kind)

    def _readable(self, original: str, needed: int) -> tuple[str, bool]:
        """At least that much of the text, without media and needless escapes, and whether that is all of it."""
        escaped = may_be_json(original) and original.count("\\u", 0, needed) > _MARGIN // 6
        start, whole = without_data_uris(original, needed * len(r"\uXXXX") if escaped else needed)
        start = readable(valid_unicode(start))
        return start[:needed], whole and len(start) <= needed

    def _text(self, original: str, limit: int, seen: KnownSecrets | None) -> Cleaned:
        occasion = hash(original), limit, self._redactor.known, (seen, len(seen)) if seen else None
        if occasion in self._untouched:
            return Cleaned(original, [], False)
        cleaned = self._clean_text(original, limit, seen)
        if cleaned.value == original:
            if len(self._untouched) >= _UNTOUCHED_KEPT:
                self._untouched.clear()
            self._untouched.add(occasion)
        return cleaned

    def _clean_text(self, original: str, limit: int, seen: KnownSecrets | None) -> Cleaned:
        start, whole = self._readable(original, limit + 2 * _MARGIN)
        text, kinds = self._redactor.redact(start, seen)
        if not whole:
            return Cleaned(cut_start(text[:-_MARGIN], limit, len(original)), kinds, True)
        return Cleaned(cut_text(text, limit, len(original)), kinds, len(text) > limit)


def _inline_media(part: dict[str, Json]) -> str | None:
    """The placeholder for a part that carries its bytes. One that only points to them stays as it is."""
    placeholder = placeholder_of(part)
    holders = (part, part.get("source"), part.get("input_audio"))
    data = next((holder["data"] for holder in holders if isinstance(holder, dict) and "data" in holder), None)
    return placeholder if isinstance(data, str) and _BASE64.fullmatch(data[:400]) else None
