"""Turns an agent's Markdown into a tree, from which the page builds elements. HTML in it stays text."""

import html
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
    """Return the rendered text or, if rendering would hide any of it, the text as it was written.

    An agent reads the source, so a reviewer must see all of it. Markdown hides a link's title, for example.
    """
    tree = _rendered(text)
    shown = iter(_letters("".join(_texts(tree))))
    if all(letter in shown for letter in _letters(text)):  # each is found after the one before
        return tree
    return [Node("pre", [visible(text)])]


def _letters(text: str) -> list[str]:
    return [character for character in html.unescape(text) if character.isalpha()]


def _texts(nodes: list[Node | str]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, str):
            yield node
        else:
            yield from _texts(node.children)


def _rendered(text: str) -> list[Node | str]:
    root = Node("", [])
    open_nodes = [root]
    for token in _flattened(MARKDOWN.parse(text)):
        parent = open_nodes[-1]
        if token.nesting < 0:
            open_nodes.pop()
            if token.type == "link_close" and token.markup != "autolink":
                open_nodes[-1].children.append(f" ({parent.href})")
        elif token.nesting == 0:
            parent.children += _leaves(token)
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


def _leaves(token: Token) -> list[Node | str]:
    text = visible(token.content)
    match token.type:
        case "fence" | "code_block":
            return [Node("small", [visible(token.info)]), Node("pre", [text.rstrip("\n")])]
        case "code_inline":
            return [Node("code", [text])]
        case "softbreak" | "hardbreak":
            return [Node("br", [])]
        case "hr":
            return [Node("hr", [])]
        case "image":  # the page loads nothing from elsewhere
            address = str(token.attrs["src"])
            return [Node("a", [f"[image: {text}]"], href=address), f" ({address})"]
    return [text]
