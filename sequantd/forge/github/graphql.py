"""What the queries to GitHub's GraphQL API have in common: pages and errors."""

from typing import Generic, TypeVar

from msgspec import Struct

from sequantd.errors import HttpError, ServerError

T = TypeVar("T")


class Node(Struct, rename="camel"):
    """A part of an answer, whose fields have the names of the query's."""


class PageInfo(Node):
    has_next_page: bool = False
    end_cursor: str | None = None


class Page(Node, Generic[T]):
    nodes: list[T | None]  # None stands for what the token may not see
    page_info: PageInfo | None = None

    @property
    def items(self) -> list[T]:
        return [node for node in self.nodes if node is not None]

    @property
    def next(self) -> str | None:
        """The cursor of the following page, if there is one."""
        if self.page_info is None or not self.page_info.has_next_page:
            return None
        return self.page_info.end_cursor


class Problem(Node):
    message: str = ""
    type: str = ""


class Answer(Node, Generic[T]):
    """An answer. Its status is 200 even if it has only errors."""

    data: T | None = None
    errors: tuple[Problem, ...] = ()

    def error(self) -> HttpError | ServerError:
        """Return what to raise if the answer lacks what was asked for."""
        if any(problem.type.startswith("RATE_LIMIT") for problem in self.errors):
            return ServerError("GitHub's rate limit for GraphQL is reached")
        message = "; ".join(problem.message for problem in self.errors)
        if any(problem.type == "NOT_FOUND" for problem in self.errors):
            return HttpError(404, message)
        return HttpError(200, message)
