"""The comments under an issue or a pull request. GitHub serves both from the same addresses."""

from sequantd.errors import HttpError, StepError
from sequantd.forge.github.replies import CommentReply
from sequantd.forge.github.rest import Rest
from sequantd.forge.github.trust import Trust
from sequantd.forge.render.markup import kind_of


async def read_comments(rest: Rest, repo_path: str, number: int) -> list[CommentReply]:
    """Return everyone's comments, the oldest first."""
    return await rest.get_all(f"{repo_path}/issues/{number}/comments", list[CommentReply])


async def put_comment(rest: Rest, repo_path: str, number: int, kind: str, body: str) -> str:
    """Create or update our comment of this kind, and return its URL."""
    trust = Trust(rest, repo_path)
    try:
        for comment in await read_comments(rest, repo_path, number):
            if kind_of(comment.body) == kind and await trust.is_ours(comment):
                if comment.body != body:
                    await rest.write("PATCH", f"{repo_path}/issues/comments/{comment.id}", {"body": body}, CommentReply)
                return comment.html_url
        created = await rest.write("POST", f"{repo_path}/issues/{number}/comments", {"body": body}, CommentReply)
    except HttpError as error:
        raise StepError("api_error", f"GitHub refused the comment: {error}.") from error
    return created.html_url
