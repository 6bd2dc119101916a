"""Turns an agent's Markdown into a tree, from which the page builds elements. HTML in it stays text."""

from collections.abc import Iterable, Iterator

import msgspec
from markdown_it import MarkdownIt
from markdown_it.token import Token

from sequantctl.dashboard.text import visible

# Without the rule `reference`, a link's definition stays in view as text.
MARKDOWN = MarkdownIt("js-default").disable("reference")
MAX_DEPTH = 40  # what is nested deeper keeps its text, and loses its markup


class Node(msgspec.Struct, omit_defaults=True):
    """An element, whose children are elements or text."""

    tag: str
    children: list["Node | str"]
    href: str = ""
    start: int = 1  # of a numbered list


def markdown_tree(text: str) -> list[Node | str]:
    root = Node("", [])
    open_nodes = [root]
    for token in _flattened(MARKDOWN.parse(text)):
        parent = open_nodes[-1]
        if token.nesting < 0:
            open_nodes.pop()
        elif token.nesting == 0:
            parent.children.append(_leaf(token))
        elif token.hidden or len(open_nodes) > MAX_DEPTH:  # a tight list's paragraphs are hidden
            open_nodes.append(parent)
        else:
            node = Node(token.tag, [], str(token.attrs.get("href", "")), int(token.attrs.get("start", 1)))
            parent.children.append(node)
            open_nodes.append(node)
    return root.children


def _flattened(blocks: Iterable[Token]) -> Iterator[Token]:
    for block in blocks:
        if block.type == "inline":
            yield from block.children or ()
        else:
            yield block


def _leaf(token: Token) -> Node | str:
    text = visible(token.content)
    match token.type:
        case "fence" | "code_block":
            return Node("pre", [text.rstrip("\n")])
        case "code_inline":
            return Node("code", [text])
        case "softbreak" | "hardbreak":
            return Node("br", [])
        case "hr":
            return Node("hr", [])
        case "image":  # the page loads nothing from elsewhere
            return Node("a", [f"[image: {text}]"], href=str(token.attrs["src"]))
    return text
