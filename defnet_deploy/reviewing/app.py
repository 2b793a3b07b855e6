"""The routes. No path of a request reaches the disk: it names one of the page's files, or a photo by its id."""

from collections.abc import Awaitable, Callable
from http import HTTPStatus
from importlib.resources import files
from pathlib import PurePath

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool

from defnet_deploy.errors import DefnetError
from defnet_deploy.reviewing.edits import Edit
from defnet_deploy.reviewing.queue import Filter
from defnet_deploy.reviewing.refusals import StaleView, UnknownPhoto
from defnet_deploy.reviewing.session import ReviewSession
from defnet_deploy.serving.access import holds_token, names_this_machine
from defnet_deploy.serving.privacy import private_app
from defnet_deploy.text import printable

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        " base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# Windows takes these from its registry, where they are often wrong.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_STATUSES = {UnknownPhoto: HTTPStatus.NOT_FOUND, StaleView: HTTPStatus.CONFLICT}
_LONGEST_EDIT = 10_000  # bytes


def create_app(session: ReviewSession, token: str) -> FastAPI:
    app = private_app()
    page = {f"/{file.name}": file.read_bytes() for file in (files(__package__) / "page").iterdir() if file.is_file()}

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        host, path = request.headers.get("host", ""), request.scope["path"]
        # Another port of this machine is another site, and may be another user's.
        if not names_this_machine(host) or request.headers.get("origin", f"http://{host}") != f"http://{host}":
            response = _refusal(HTTPStatus.FORBIDDEN, "only the review's own page on localhost is answered")
        elif request.method == "GET" and (name := "/index.html" if path == "/" else path) in page:
            # These hold nothing of the cohort, and a browser keeps the link's token to itself until a script sends it.
            response = Response(page[name], media_type=_MEDIA_TYPES.get(PurePath(name).suffix))
        elif not holds_token(request.headers.get("authorization", ""), token):
            response = _refusal(HTTPStatus.UNAUTHORIZED, "open the whole link that `defnet review` has printed")
        else:
            response = await answer(request)
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(DefnetError)
    async def refuse(request: Request, error: DefnetError) -> Response:
        return _refusal(_STATUSES.get(type(error), HTTPStatus(422)), str(error))

    @app.get("/api/queue")
    def queue(show: Filter = "waiting", search: str = "", after: str | None = None) -> Response:
        return _json(session.page(show, search, after))

    @app.get("/api/photos/{photo}")
    def view(photo: str) -> Response:
        return _json(session.view(photo))

    @app.get("/api/photos/{photo}/picture")
    def picture(photo: str) -> Response:
        return Response(session.picture(photo), media_type="image/jpeg")

    @app.get("/api/photos/{photo}/earlier")
    def earlier_picture(photo: str) -> Response:
        return Response(session.earlier_picture(photo), media_type="image/jpeg")

    @app.post("/api/photos/{photo}")
    async def edit(photo: str, request: Request) -> Response:
        """The answer only confirms the edit, so that no later trouble can make a saved one look lost."""
        if not 0 < int(request.headers.get("content-length", 0)) <= _LONGEST_EDIT:
            return _refusal(HTTPStatus.BAD_REQUEST, f"an edit has a stated length of up to {_LONGEST_EDIT} bytes")
        try:
            wanted = msgspec.json.decode(await request.body(), type=Edit)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            return _refusal(HTTPStatus.BAD_REQUEST, str(error))
        return _json({"version": await run_in_threadpool(session.edit, photo, wanted)})

    return app


def _json(content: object, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


def _refusal(status: HTTPStatus, message: str) -> Response:
    return _json({"error": printable(message)}, status)
