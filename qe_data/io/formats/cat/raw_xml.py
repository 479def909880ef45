"""XML that is edited as text, so that every byte which is not edited stays as it was."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from xml.sax.saxutils import escape

# Enough of XML to find tags in a file that the parser has already taken as well-formed.
MARKUP = re.compile(
    r"""<!--.*?-->|<!\[CDATA\[.*?\]\]>|<\?.*?\?>|<!(?:[^<>"']|"[^"]*"|'[^']*')*+
      | <(?P<closes>/)?(?P<prefix>[^\s<>/:]+:)?(?P<name>[^\s<>/]+)(?:[^>"']|"[^"]*"|'[^']*')*+>""",
    re.DOTALL | re.VERBOSE,
)
_ATTRIBUTE = re.compile(r"""\s+(?P<name>[^\s=]+)\s*=\s*(?P<value>"[^"]*"|'[^']*')""")


def escape_as_ascii(text: str) -> str:
    """Return `text` as XML character data in ASCII, which is valid in any encoding."""
    return escape(text).encode("ascii", "xmlcharrefreplace").decode()


def _quote_attribute(value: str, quote: str = '"') -> str:
    return quote + escape_as_ascii(value).replace('"', "&quot;").replace("'", "&apos;") + quote


@dataclass(eq=False)
class Node:
    """An element. The strings in `content` are serialised exactly as in the file."""

    prefix: str
    name: str
    start: str
    end: str = ""
    content: list[Node | str] = field(default_factory=list)
    parent: Node | None = None

    @classmethod
    def create(cls, prefix: str, name: str, attributes: dict[str, str], *content: Node | str) -> Node:
        attribute_text = "".join(f" {key}={_quote_attribute(value)}" for key, value in attributes.items())
        node = cls(prefix, name, f"<{prefix}{name}{attribute_text}>", f"</{prefix}{name}>")
        node.insert(0, *content)
        return node

    def __str__(self) -> str:
        if not (self.content and self.start.endswith("/>")):
            return self.start + "".join(map(str, self.content)) + self.end
        return f"{self.start[:-2]}>{''.join(map(str, self.content))}</{self.prefix}{self.name}>"

    def copy(self) -> Node:
        """Return a deep copy, without a parent."""
        node = Node(self.prefix, self.name, self.start, self.end)
        node.append(*(child if isinstance(child, str) else child.copy() for child in self.content))
        return node

    def list_children(self, *names: str) -> list[Node]:
        return [child for child in self.content if isinstance(child, Node) and (child.name in names or not names)]

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.list_children():
            yield from child.walk()

    def _find_attribute(self, name: str) -> re.Match[str] | None:
        return next((match for match in _ATTRIBUTE.finditer(self.start) if match["name"] == name), None)

    def get(self, name: str) -> str | None:
        match = self._find_attribute(name)
        return match["value"][1:-1] if match else None

    def set(self, name: str, value: str | None) -> None:
        """Set the attribute `name` to `value`; None removes it."""
        if match := self._find_attribute(name):
            start, end = match.span() if value is None else match.span("value")
            replacement = "" if value is None else _quote_attribute(value, match["value"][0])
        else:
            start = end = len(self.start[:-1].removesuffix("/").rstrip())
            replacement = "" if value is None else f" {name}={_quote_attribute(value)}"
        self.start = self.start[:start] + replacement + self.start[end:]

    def insert(self, index: int, *content: Node | str) -> None:
        self.content[index:index] = content
        for child in content:
            if isinstance(child, Node):
                child.parent = self

    def append(self, *content: Node | str) -> None:
        self.insert(len(self.content), *content)

    def add_before(self, names: Collection[str], *content: Node | str) -> None:
        """Insert `content` before the first child whose name is in `names`, or else last."""
        indices = (index for index, child in enumerate(self.content) if isinstance(child, Node) and child.name in names)
        self.insert(next(indices, len(self.content)), *content)

    def replace_with(self, *content: Node | str) -> None:
        if self.parent:
            index = self.parent.content.index(self)
            del self.parent.content[index]
            self.parent.insert(index, *content)


def split_document(text: str, names: Collection[str], starts: Collection[str] = ()) -> Iterator[Node | str]:
    """Split `text` into strings and nodes: whole elements named in `names`, and start tags named in `starts`."""
    open_nodes: list[Node] = []
    offset = 0
    for tag in MARKUP.finditer(text):
        is_start_only = not open_nodes and tag["name"] in starts and not tag["closes"]
        if not tag["name"] or not (open_nodes or is_start_only or tag["name"] in names):
            continue
        between, offset = text[offset : tag.start()], tag.end()
        if not open_nodes:
            yield between
        elif between:
            open_nodes[-1].content.append(between)
        if tag["closes"]:
            open_nodes[-1].end = tag[0]
        else:
            node = Node(tag["prefix"] or "", tag["name"], tag[0])
            if open_nodes:
                open_nodes[-1].append(node)
            open_nodes.append(node)
        if tag["closes"] or is_start_only or tag[0].endswith("/>"):
            node = open_nodes.pop()
            if not open_nodes:
                yield node
    yield text[offset:]
