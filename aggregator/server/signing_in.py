"""How a browser shows a member's token: once in a form, and from then on in a cookie."""

from urllib.parse import parse_qs

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from aggregator.web.rendering import page

PATH = "/sign-in"
_COOKIE = "aggregator"


def form(is_refused: bool) -> Response:
    return page("sign_in", 401, is_refused=is_refused)


async def given_token(request: Request) -> str:
    """None from another site's form, which could sign a person in as someone else."""
    if request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
        return ""
    fields = parse_qs((await request.body()).decode(errors="replace"))
    return fields.get("token", [""])[0].strip()


def remembered_token(request: Request) -> str:
    return request.cookies.get(_COOKIE, "")


def welcome(request: Request, token: str) -> Response:
    """The cookie lasts until the browser is closed."""
    response = RedirectResponse("/", 303)
    is_tls = "https" in (request.url.scheme, request.headers.get("X-Forwarded-Proto"))
    response.set_cookie(_COOKIE, token, secure=is_tls, httponly=True, samesite="lax")
    return response
