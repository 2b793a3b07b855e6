"""The routes."""

import time
from http import HTTPStatus
from typing import Annotated, Any

import msgspec
from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from defnet_deploy.analysis.scale import parse_pixel_size
from defnet_deploy.errors import DefnetError, PhotoError
from defnet_deploy.results.naming import OUTPUTS, parse_outputs
from defnet_deploy.serving.access import holds_token, names_this_machine
from defnet_deploy.serving.admission import Admission, Limits, Refusal
from defnet_deploy.serving.answers import answer_schema
from defnet_deploy.serving.metrics import Metrics
from defnet_deploy.serving.privacy import private_app
from defnet_deploy.serving.service import Service

_HEADERS = {
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "1"},
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.REQUEST_TIMEOUT: {"Connection": "close"},
}
_REFUSALS = {
    400: "A wrong parameter",
    401: "The token is missing or wrong",
    403: "Without a token, Host and Origin must name this machine",
    408: "The upload was too slow",
    413: "The body is past the limit",
    415: "The body is a form, not the file itself",
    422: "The photo cannot be segmented",
    500: "The backend has failed",
    503: "The queue is full; see Retry-After",
}


class Wanted(BaseModel):
    model_config = ConfigDict(extra="forbid")

    measure: bool = Field(False, description="Add the measurements, anatomy included.")
    save: list[str] = Field([], description=f"Further files, separated by commas: {', '.join(OUTPUTS)}.")
    pixel_size: str | None = Field(None, description="Micrometres, `disc-fovea` or `disc`; implies `measure`.")
    regions: bool = Field(False, description="Add the shapes in each region; implies `measure`.")


class Failed(BaseModel):
    status: str = "failed"
    error: str


def create_app(service: Service, limits: Limits, token: str | None) -> FastAPI:
    admission = Admission(limits, service.workers)
    metrics = Metrics(service, admission)

    async def admit(request: Request) -> None:
        headers = request.headers
        if token and not holds_token(headers.get("authorization", ""), token):
            raise Refusal(HTTPStatus.UNAUTHORIZED, "send the token, as `Authorization: Bearer TOKEN`")
        if not (token or all(names_this_machine(headers[name]) for name in ("host", "origin") if name in headers)):
            raise Refusal(HTTPStatus.FORBIDDEN, "without a token, the service answers only as localhost")

    app = private_app(openapi_url="/openapi.json")
    guards = [Depends(admit), *([Depends(HTTPBearer(auto_error=False))] if token else [])]

    async def refuse(request: Request, error: Exception) -> Response:
        status, message = _status_of(error)
        metrics.answers.labels("left" if isinstance(error, ClientDisconnect) else int(status)).inc()
        if isinstance(error, PhotoError):
            metrics.failed_photos.labels(error.cause.value).inc()
        headers = error.headers if isinstance(error, HTTPException) else _HEADERS.get(status)
        return JSONResponse(Failed(error=message).model_dump(), status, headers)

    for kind in (Refusal, DefnetError, RequestValidationError, HTTPException, ClientDisconnect):
        app.add_exception_handler(kind, refuse)

    responses: dict[int | str, dict[str, Any]] = {
        code: {"description": text, "model": Failed} for code, text in _REFUSALS.items()
    }
    responses[200] = {"content": {"application/json": {"schema": answer_schema()}}}
    file = {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }

    @app.post("/segment", dependencies=guards, responses=responses, openapi_extra={"requestBody": file})
    async def segment(request: Request, wanted: Annotated[Wanted, Query()]) -> Response:
        """The body is a photo's file. The answer is its row of results.csv, with files as base64."""
        started = time.monotonic()
        if request.headers.get("content-type", "").lower().startswith("multipart/"):
            raise Refusal(
                HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "send the file itself as the body, as `curl --data-binary` does"
            )
        try:
            outputs = parse_outputs(",".join(wanted.save))
            pixel_size = None if wanted.pixel_size is None else parse_pixel_size(wanted.pixel_size)
        except DefnetError as error:
            raise Refusal(HTTPStatus.BAD_REQUEST, str(error).removeprefix("--")) from None
        measure = bool(wanted.measure or pixel_size or wanted.regions)
        run = msgspec.structs.replace(service.run, save=outputs, measure=measure, regions=wanted.regions)
        async with admission.turn(request) as content:
            if await request.is_disconnected():
                raise ClientDisconnect
            answer = await service.answer(content, run, pixel_size)
        metrics.count_segmented(answer, time.monotonic() - started)
        return Response(answer.json, media_type="application/json", headers={"Cache-Control": "no-store"})

    @app.get("/health", responses={503: {"description": _REFUSALS[500], "model": Failed}})
    async def health() -> Response:
        """It needs no token, so that a supervisor can ask."""
        if service.fault:
            return JSONResponse(Failed(error="the backend has failed").model_dump(), HTTPStatus.SERVICE_UNAVAILABLE)
        return JSONResponse({"status": "ok"})

    @app.get("/metrics", dependencies=guards, response_class=Response, name="metrics")
    async def read_metrics() -> Response:
        """The models, counts of grades and answers, and timings, in Prometheus's format."""
        return Response(metrics.as_text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return app


def _status_of(error: Exception) -> tuple[HTTPStatus, str]:
    match error:
        case Refusal():
            return error.status, str(error)
        case PhotoError():
            return HTTPStatus(422), str(error)
        case RequestValidationError():
            return HTTPStatus.BAD_REQUEST, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
        case HTTPException():
            return HTTPStatus(error.status_code), f"{error.detail}; /openapi.json lists the routes"
        case ClientDisconnect():
            return HTTPStatus.REQUEST_TIMEOUT, "the client has left"
    return HTTPStatus.INTERNAL_SERVER_ERROR, f"backend fault: {error}"
