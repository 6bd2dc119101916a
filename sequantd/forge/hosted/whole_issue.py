"""Reading all that belongs to an issue: the comments that count, its attachments, and the issues that it links to."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from functools import partial
from urllib.parse import unquote

from msgspec.structs import replace

from sequantd.errors import HttpError
from sequantd.forge.hosted.api import Api
from sequantd.forge.hosted.issue_as_of import comments_at
from sequantd.forge.hosted.offload import Offload
from sequantd.forge.hosted.records import LONG_AGO, AttachedFile, CommentRecord, IssueRecord, Post, User
from sequantd.forge.hosted.trust import Trust
from sequantd.forge.render.markup import kind_of
from sequantd.markdown.comment_commands import parse_command, says_more
from sequantd.markdown.criteria import read_criteria
from sequantd.markdown.links import Link, issues_named_in, links_in
from sequantd.markdown.non_goals import parse_non_goals
from sequantd.markdown.sanitize import without_hidden_text, without_invisible
from sequantd.model.issue import Attachment, Background, Comment, Issue, LinkedIssue
from sequantd.model.refs import IssueRef, Repo
from sequantd.model.status_labels import STATUS_LABELS
from sequantd.text import ESCAPES, clip, one_line, printable
from sequantd.workflow.evidence.wording import counted

COMMENT_BUDGET = 65_536  # characters of an issue's comments that are kept, newest first
MAX_ATTACHMENTS = 10
MAX_LINKED = 5
MAX_LINKS_TRIED = 15  # since `#333` may as well be a colour
LINKED_BODY_CHARACTERS = 2000
MAX_LINKED_COMMENTS = 3
LINKED_COMMENT_CHARACTERS = 700
MAX_NAMED = 5  # of the people or things in one line about what is left out


class IssueReader:
    """Reads one issue, once. The reporter is its author, whose text counts as far as a trusted person has seen it."""

    def __init__(
        self,
        api: Api,
        trust: Trust,
        offload: Offload,
        *,
        place_of: Callable[[IssueRef, IssueRecord], Awaitable[IssueRef]],
        upload_url: Callable[[str], str | None],
        ref: IssueRef,
        record: IssueRecord,
        earlier: Background,
    ) -> None:
        """`ref` is where the issue is now, and `earlier` is what came with it in its last run.

        `place_of` returns where an issue is now. `upload_url` returns the full address of a link that leads to an
        upload, and None for any other.
        """
        assert ref.repo
        self._api = api
        self._forge = api.site.words.name
        self._place_of = place_of
        self._upload_url = upload_url
        self._trust = trust
        self._offload = offload
        self._ref = ref
        self._repo: Repo = ref.repo
        self._record = record
        self._earlier = earlier
        self._left_out: list[str] = []

    async def read(self, queued_at: datetime | None, blocked_by: tuple[IssueRef, ...], kept: Issue | None) -> Issue:
        """Return the whole issue.

        `queued_at` is when a trusted person queued it, if one has done so for this run. `kept` is an earlier text,
        which takes the place of the present one.
        """
        seen_until = max(queued_at or LONG_AGO, self._earlier.reporter_trusted_until or LONG_AGO)
        issue = await self._offload(partial(_parse_issue, self._record))
        if kept:
            issue = replace(kept, labels=issue.labels, deleted=False)
            self._left_out.append("an edit of its text, by an author without write access")
        issue = await self._with_comments(issue, await self._api.comments(self._ref), seen_until)

        texts = [issue.body, *(comment.body for comment in issue.comments)]
        named = await self._offload(partial(self._named_issues, texts, blocked_by))
        linked = await self._linked_issues(named, seen_until)
        background = replace(issue.background, linked=linked, left_out=tuple(self._left_out))
        return replace(issue, blocked_by=blocked_by, background=background)

    async def read_as_of(self, time: datetime) -> Issue:
        """Return the issue with its comments of that time, and no linked issues. The record must be of that time."""
        issue = await self._offload(partial(_parse_issue, self._record))
        return await self._with_comments(issue, comments_at(await self._api.comments(self._ref), time), time)

    async def _with_comments(self, issue: Issue, records: list[CommentRecord], seen_until: datetime) -> Issue:
        """Return the issue with the comments that count, and with the attachments of all its texts."""
        comments = await self._comments_that_count(records, seen_until)
        texts: dict[str | None, str] = {None: issue.body}  # by the comment's id
        texts |= {str(record.id): comment.body for record, comment in comments}
        posts: dict[str | None, Post] = {None: self._record}
        posts |= {str(record.id): record for record, _ in comments}
        attachments = await self._attachments(texts, posts, seen_until)

        background = Background(
            attachments=attachments,
            left_out=tuple(self._left_out),
            reporter_trusted_until=self._last_trusted_time(comments, seen_until),
        )
        has_evidence = any(criterion.evidence for criterion in issue.criteria)
        return replace(
            issue,
            comments=tuple(comment for _, comment in comments),
            evidence_is_trusted=has_evidence and await self._trust.is_trusted(self._record),
            background=background,
        )

    # Comments

    async def _comments_that_count(
        self, records: list[CommentRecord], seen_until: datetime
    ) -> list[tuple[CommentRecord, Comment]]:
        """Return them oldest first, and note those that do not count."""
        kept = []
        budget = COMMENT_BUDGET
        too_long = 0
        too_late = 0
        outsiders = []
        for record in reversed(records):
            if not (record.author and record.body) or (kind_of(record.body) and await self._trust.is_ours(record)):
                continue
            is_trusted = await self._trust.is_trusted(record)
            if not is_trusted and not self._is_reporter(record.author):
                outsiders.append(record.author.login)
            elif not is_trusted and not self._reporter_counts(record.updated, seen_until):
                too_late += 1
            elif len(record.body) > budget:
                too_long += 1
            else:
                budget -= len(record.body)
                comment = await self._offload(partial(_parse_comment, record, by_reporter=not is_trusted))
                if comment:
                    kept.append((record, comment))
        self._note_comments_left_out(outsiders[::-1], too_late=too_late, too_long=too_long)
        return kept[::-1]

    def _note_comments_left_out(self, outsiders: list[str], *, too_late: int, too_long: int) -> None:
        if too_late:
            self._left_out.append(
                f"{counted(too_late, 'comment')} that the issue's author wrote or edited after it was queued; "
                "see `retry` and trust.authorComments"
            )
        if outsiders:
            comments = counted(len(outsiders), "comment")
            self._left_out.append(f"{comments} by people or bots without write access: {_some(outsiders)}")
        if too_long:
            comments = counted(too_long, "comment")
            self._left_out.append(f"{comments} beyond the newest {COMMENT_BUDGET:,} characters of comments")

    def _is_reporter(self, user: User | None) -> bool:
        return user is not None and not user.is_bot and user == self._record.author

    def _reporter_counts(self, last_edited: datetime, seen_until: datetime) -> bool:
        return self._trust.options.author_comments or LONG_AGO < last_edited <= seen_until

    def _last_trusted_time(
        self, comments: list[tuple[CommentRecord, Comment]], seen_until: datetime
    ) -> datetime | None:
        """Return up to when the reporter's comments count in later runs, by the server's clock."""
        times = [record.updated for record, comment in comments if comment.by_reporter]
        return max((time for time in times if time <= seen_until), default=None)

    # Attachments

    async def _attachments(
        self, texts: dict[str | None, str], posts: dict[str | None, Post], seen_until: datetime
    ) -> tuple[Attachment, ...]:
        """Return the uploads that the texts link to, and the files that the server lists with them."""
        found: dict[str, Attachment] = {}
        elsewhere = []
        for comment_id, post in posts.items():
            for link in await self._offload(partial(links_in, texts[comment_id])):
                url = self._upload_url(link.url)
                if url:
                    found.setdefault(url, Attachment(url, _name_of(link), comment_id))
                elif link.is_image:
                    elsewhere.append(one_line(link.url, 100))
            for file in await self._files_that_count(post, seen_until):
                found.setdefault(file.url, Attachment(file.url, _name_of(Link(file.url, file.name)), comment_id))
        if elsewhere:
            images = counted(len(set(elsewhere)), "image")
            self._left_out.append(f"{images} not uploaded to {self._forge}: {_some(elsewhere)}")
        if len(found) > MAX_ATTACHMENTS:
            attachments = counted(len(found) - MAX_ATTACHMENTS, "attachment")
            self._left_out.append(f"{attachments} after the first {MAX_ATTACHMENTS}")
        return tuple(found.values())[:MAX_ATTACHMENTS]

    async def _files_that_count(self, post: Post, seen_until: datetime) -> Sequence[AttachedFile]:
        """Leave out what the reporter has attached since the issue was queued, which changes no text."""
        if not post.files or await self._trust.is_trusted(post):
            return post.files
        earlier = {attachment.url for attachment in self._earlier.attachments}
        files = [file for file in post.files if file.url in earlier or self._reporter_counts(file.added, seen_until)]
        if len(files) < len(post.files):
            too_late = counted(len(post.files) - len(files), "file")
            self._left_out.append(f"{too_late} that the issue's author attached after it was queued")
        return files

    # Linked issues

    def _named_issues(self, texts: list[str], blocked_by: tuple[IssueRef, ...]) -> list[IssueRef]:
        in_texts = [ref for text in texts for ref in issues_named_in(text, self._repo, self._api.site)]
        named = [ref for ref in (*in_texts, *blocked_by) if str(ref.repo) == str(self._repo)]
        elsewhere = [ref for ref in in_texts if str(ref.repo) != str(self._repo)]
        if elsewhere:
            self._left_out.append(f"the linked issues in other repositories: {_some(elsewhere)}")
        return [ref for ref in dict.fromkeys(named) if ref != self._ref and ref.number]

    async def _linked_issues(self, named: list[IssueRef], seen_until: datetime) -> tuple[LinkedIssue, ...]:
        found: list[LinkedIssue] = []
        for tried, ref in enumerate(named):
            if len(found) == MAX_LINKED or tried == MAX_LINKS_TRIED:
                names = _some([each.short_name for each in named[tried:]])
                self._left_out.append(f"the linked issues after the first {tried}: {names}")
                break
            linked = await self._linked_issue(ref, seen_until)
            if linked:
                found.append(linked)
        return tuple(found)

    async def _linked_issue(self, ref: IssueRef, seen_until: datetime) -> LinkedIssue | None:
        try:
            record = await self._api.issue(ref)
            if await self._place_of(ref, record) != ref:
                self._left_out.append(f"the linked {ref.short_name}, which is now in another repository")
                return None
            if record.is_confidential:
                self._left_out.append(f"the linked {ref.short_name}, which is confidential")
                return None
            if not await self._linked_text_counts(record, seen_until):
                return self._as_read_earlier(ref)
            records = await self._api.comments(ref)
        except HttpError:
            self._left_out.append(f"the linked {ref.short_name}, which {self._forge} does not show")
            return None
        return LinkedIssue(
            ref=ref,
            is_pull=record.is_pull,
            state=_state(record),
            title=title_of(record),
            body=await self._offload(partial(_brief, record.body, LINKED_BODY_CHARACTERS)),
            comments=await self._last_trusted_comments(records),
        )

    async def _linked_text_counts(self, record: IssueRecord, seen_until: datetime) -> bool:
        if await self._trust.is_trusted(record):
            return True
        return self._is_reporter(record.author) and self._reporter_counts(record.updated, seen_until)

    def _as_read_earlier(self, ref: IssueRef) -> LinkedIssue | None:
        """Return a linked issue whose present text does not count, if an earlier text did."""
        for linked in self._earlier.linked:
            if linked.ref == ref:
                return linked
        self._left_out.append(f"the linked {ref.short_name}, whose author has no write access")
        return None

    async def _last_trusted_comments(self, records: list[CommentRecord]) -> tuple[Comment, ...]:
        kept: list[Comment] = []
        for record in reversed(records):
            if len(kept) == MAX_LINKED_COMMENTS:
                break
            if record.author and record.body and await self._trust.is_by_trusted_person(record):
                text = await self._offload(partial(_brief, record.body, LINKED_COMMENT_CHARACTERS))
                kept.append(Comment(record.author.login, text))
        return tuple(reversed(kept))


def _parse_issue(record: IssueRecord) -> Issue:
    """Return what an issue's own text gives."""
    body = without_hidden_text(ESCAPES.sub("", record.body))
    reading = read_criteria(body)
    return Issue(
        title=title_of(record),
        body=body,
        criteria=reading.criteria,
        criteria_are_partial=reading.is_partial,
        labels=tuple(label for label in record.labels if label.lower() not in STATUS_LABELS),
        url=record.url or None,
        non_goals=parse_non_goals(body),
        is_pull=record.is_pull,
    )


def _parse_comment(record: CommentRecord, *, by_reporter: bool) -> Comment | None:
    """Return None for a comment that is only a command, which says nothing about the issue."""
    assert record.author and record.body
    command = parse_command(record.body)
    if command and not says_more(command):
        return None
    text = without_hidden_text(record.body).strip()
    return Comment(record.author.login, text, by_reporter=by_reporter, is_command=command is not None)


def title_of(record: IssueRecord) -> str:
    """Return the title without the characters that do not show."""
    return without_invisible(printable(record.title))


def _brief(body: str, limit: int) -> str:
    return clip(without_hidden_text(ESCAPES.sub("", body)).strip(), limit)


def _state(record: IssueRecord) -> str:
    if record.state == "open":
        return "open"
    if record.is_pull and record.state == "completed":
        return "merged"
    return "closed"


def _name_of(link: Link) -> str:
    file_name = unquote(link.url.partition("?")[0].rpartition("/")[2])
    return one_line(without_invisible(link.label.strip() or file_name), 80)


def _some(names: Sequence[str]) -> str:
    """Return the first few different names."""
    different = list(dict.fromkeys(names))
    listed = ", ".join(different[:MAX_NAMED])
    if len(different) > MAX_NAMED:
        return f"{listed} and more"
    return listed
