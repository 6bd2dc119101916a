"""Posting our comments under an issue or a pull request."""

from sequantd.errors import HttpError, StepError
from sequantd.forge.hosted.api import Api
from sequantd.forge.hosted.trust import Trust
from sequantd.forge.render.markup import kind_of
from sequantd.model.refs import IssueRef


async def put_comment(api: Api, ref: IssueRef, kind: str, body: str) -> str:
    """Create or update our comment of this kind, and return its URL."""
    trust = Trust(api)
    try:
        for comment in await api.comments(ref):
            if kind_of(comment.body) == kind and await trust.is_ours(comment):
                if comment.body != body:
                    await api.edit_comment(ref, comment.id, body)
                return comment.url
        return await api.add_comment(ref, body)
    except HttpError as error:
        raise StepError("api_error", f"{api.site.words.name} refused the comment: {error}.") from error
