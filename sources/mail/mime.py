"""A mail's headers and text, from programs that get encodings and syntax wrong."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from email import message_from_bytes, utils
from email.headerregistry import HeaderRegistry
from email.message import Message

from aggregator.adapter import decode_text

from .._shared.html import html_text
from .quotes import HTML_QUOTES, inline_answers, without_quotes, word_hashes

# The parsers for particular headers raise on malformed ones, and are slow. This one does neither.
_AS_TEXT = HeaderRegistry(use_default_map=False)
# A Python with the fix for CVE-2023-27043 otherwise drops all addresses of an untidy header.
_LENIENT = {"strict": False} if hasattr(utils, "supports_strict_parsing") else {}
MAX_HEADER = 20_000
"""In characters. Decoding a header takes a time that grows with the square of its length."""
_BLANK_LINE = re.compile(rb"\n\r?\n")
# What senders mean by these names is the wider set that their system has.
_MEANT_CHARSETS = {
    **dict.fromkeys(("iso-8859-1", "latin1", "us-ascii"), "cp1252"),
    **dict.fromkeys(("gb2312", "gbk"), "gb18030"),
    **dict.fromkeys(("euc-kr", "ks_c_5601-1987"), "cp949"),
    "shift_jis": "cp932",
    "windows-874": "cp874",
    "iso-8859-8-i": "iso-8859-8",
}
_MAX_STUB = 2000
"""In characters. A longer plain part is the mail's text, whatever the HTML beside it says."""
_STUB = re.compile(r"html|browser|navigateur|navegador|plain.text|online|web version", re.I)


class Headers:
    """The first value of each of a mail's headers."""

    def __init__(self, data: bytes) -> None:
        head = _BLANK_LINE.split(data, maxsplit=1)[0]
        self._values: dict[str, str] = {}
        self.cut: set[str] = set()
        """The names of the headers that were asked for, and given only up to the limit."""
        for line in re.sub(r"\n[ \t]+", " ", decode_text(head)).split("\n"):
            name, _, value = line.partition(":")
            self._values.setdefault(name.strip().lower(), value.strip())

    def raw(self, name: str) -> str:
        if len(value := self._values.get(name, "")) > MAX_HEADER:
            self.cut.add(name)
        return value[:MAX_HEADER]

    def text(self, name: str) -> str:
        return _decoded_words(self.raw(name))

    def ids(self, name: str) -> list[str]:
        return re.findall(r"<([^<>]+)>", self.raw(name)) or self.raw(name).split()[:1]

    def people(self, *names: str) -> tuple[str, ...]:
        """The addresses in these headers, each followed by its owner's name."""
        found = (
            pair for name in names for pair in utils.getaddresses([self.raw(name)], **_LENIENT)
        )
        parts = (part for name, address in found for part in (address, _decoded_words(name)))
        return tuple(filter(None, parts))


def read_body(data: bytes, original: Sequence[int] | None = None) -> tuple[str, list[str]]:
    """A message's text, and the names of its attachments.

    Given the `word_hashes` of the mail that it answers, what it quotes of that is left out.
    """
    # A line that is no header would make the parser take all the headers after it as text.
    head, *rest = _BLANK_LINE.split(data, maxsplit=1)
    if rest:
        data = re.sub(rb"\n(?![!-9;-~]+:|[ \t]).*", b"", head) + b"\n\n" + rest[0]
    message = message_from_bytes(data)
    text = "\n\n".join(_texts(message, drop_quotes=False))
    if original is not None:
        unquoted = without_quotes("\n\n".join(_texts(message, drop_quotes=True)))
        text = "\n".join([unquoted, *inline_answers(text, unquoted, original)])
    names = [_decoded_words(name) for part in message.walk() if (name := part.get_filename())]
    return text, names


def _decoded_words(text: str) -> str:
    if "=?" in text:
        with suppress(ValueError, LookupError):
            return str(_AS_TEXT("text", text))
    return text


def _texts(part: Message, drop_quotes: bool) -> Iterator[str]:
    if part.get_content_disposition() == "attachment":
        return
    if part.is_multipart():
        children = [child for child in part.get_payload() if isinstance(child, Message)]
        if part.get_content_subtype() == "alternative":
            yield from _chosen_texts(children, drop_quotes)
        else:
            for child in children:
                yield from _texts(child, drop_quotes)
        return
    kind = part.get_content_type()
    # A multipart whose boundary never comes is all text.
    if kind in ("text/plain", "text/html") or kind.startswith("multipart/"):
        text = _payload(part)
        if kind == "text/html":
            text = html_text(text, without=HTML_QUOTES if drop_quotes else "")
        elif _parameter(part, "format") == "flowed":
            text = _unwrapped(text, deletes_space=_parameter(part, "delsp") == "yes")
        if text := text.strip():
            yield text


def _chosen_texts(alternatives: list[Message], drop_quotes: bool) -> list[str]:
    """The plain text, unless it is a stub or a teaser for what the next alternative says."""
    alternatives = sorted(alternatives, key=lambda one: one.get_content_type() != "text/plain")
    texts = filter(None, ("\n\n".join(_texts(one, drop_quotes)) for one in alternatives))
    plain = next(texts, "")
    if len(plain) < _MAX_STUB and (rich := next(texts, "")):
        plain_words, rich_words = set(word_hashes(plain)), set(word_hashes(rich))
        if 2 * len(rich_words - plain_words) > len(rich_words):
            if plain_words <= rich_words:
                return [rich]
            if _STUB.search(plain) or len(rich) > len(plain):
                return [rich, plain]
    return [plain] if plain else []


def _parameter(part: Message, name: str) -> str:
    return str(part.get_param(name, "")).lower()


def _unwrapped(text: str, deletes_space: bool) -> str:
    """Flowed text (RFC 3676), in which a line that ends in a space goes on in the next."""
    paragraphs: list[list[str]] = []
    open_quote = None
    for line in text.split("\n"):
        quote = line[: len(line) - len(line.lstrip(">"))]
        words = line.removeprefix(quote).removeprefix(" ")
        is_signature = words == "-- "
        if quote != open_quote or is_signature:
            paragraphs.append([f"{quote} " if quote else ""])
        is_open = words.endswith(" ") and not is_signature
        paragraphs[-1].append(words[:-1] if is_open and deletes_space else words)
        open_quote = quote if is_open else None
    return "\n".join(map("".join, paragraphs))


def _payload(part: Message) -> str:
    data: object = part.get_payload(decode=True)
    if not isinstance(data, bytes):
        return ""
    charset = part.get_content_charset() or "utf-8"
    # Text that is valid as UTF-8 beyond ASCII is UTF-8, whatever it claims.
    for attempt in (charset,) if data.isascii() else ("utf-8", charset):
        with suppress(ValueError, LookupError):
            return data.decode(_MEANT_CHARSETS.get(attempt, attempt)).replace("\r\n", "\n")
    return decode_text(data)
