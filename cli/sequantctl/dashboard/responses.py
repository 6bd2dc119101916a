"""JSON in and out of the dashboard's routes."""

from typing import TypeVar

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from sequantd.errors import Code, UserError
from sequantd.model import codec

READ_SECONDS = 30  # the longest that the page waits for something that it shows
HTTP_STATUSES: dict[Code, int] = {"invalid": 400, "not_found": 404, "failed": 409, "no_daemon": 503, "timeout": 504}
Body = TypeVar("Body")


async def read_body(request: Request, kind: type[Body]) -> Body:
    try:
        return msgspec.json.decode(await request.body(), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UserError(f"malformed request: {error}", "Reload the page.") from error


def json_response(data: object, status: int = 200) -> Response:
    return Response(codec.encode(data), status, media_type="application/json")


def error_response(_: Request, error: Exception) -> Response:
    assert isinstance(error, UserError)
    return json_response({"message": error.message, "remedy": error.remedy}, HTTP_STATUSES[error.code])
