"""`cxrstack serve`: the predictor as a page and a JSON endpoint, for this machine alone.

An upload is the request's body. It stays in memory, and is never written to disk.
"""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect

from cxrstack.data.images.reading import Unreadable, read_radiograph
from cxrstack.errors import UserError
from cxrstack.inference.predictor import Predictor
from cxrstack.pages import embedded
from cxrstack.terminal import say

HOST = "127.0.0.1"
MAX_MEGABYTES = 100  # a 20-megapixel detector at 16 bits writes 40
MAX_CONNECTIONS, AT_ONCE = 128, 4
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def application(predictor: Predictor) -> FastAPI:
    if predictor.manifest.preparation.lungs != "whole":
        raise UserError("This model needs each image's lung mask: use `cxrstack predict` instead.")
    app = FastAPI(title="cxrstack", docs_url=None, redoc_url=None)  # those pages load from outside
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])
    turns = asyncio.Semaphore(AT_ONCE)  # a decoded image can take a gigabyte

    @app.middleware("http")
    async def own_page_only(
        request: Request, respond: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        if request.headers.get("origin") not in (None, f"http://{request.url.netloc}"):
            return Response("Only cxrstack's own page may call it from a browser.", 403)
        response = await respond(request)
        response.headers.update(HEADERS)
        return response

    @app.get("/model")
    def model() -> dict[str, Any]:
        """The model's classes, its members, its threshold, and whether its data was synthetic."""
        shown = predictor.manifest.model_dump(include={"classes", "synthetic", "threshold"})
        return shown | {"members": list(predictor.scorers)}

    @app.post("/predict")
    async def predict(request: Request, name: str = "", heat_map: bool = False) -> dict[str, Any]:
        """The body is one image file. `name` matters only for DICOM without a preamble."""
        content = await _body(request)
        async with turns:
            return await asyncio.to_thread(_answer, predictor, Path(name), content, heat_map)

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return app


def serve(predictor: Predictor, port: int) -> None:
    app = application(predictor)
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise UserError(f"Port {port} is not free: choose another with --port.") from error
    say(f"Open http://{HOST}:{listener.getsockname()[1]} and drop images on it. Ctrl-C stops.")
    settings = uvicorn.Config(app, log_level="warning", limit_concurrency=MAX_CONNECTIONS)
    uvicorn.Server(settings).run([listener])


async def _body(request: Request) -> bytes:
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "This is a form: send the file as the body, with --data-binary.")
    too_large = HTTPException(413, f"The file is over the limit of {MAX_MEGABYTES} MB.")
    if int(request.headers.get("content-length", 0)) > MAX_MEGABYTES * 10**6:
        raise too_large
    content = bytearray()
    try:
        async for part in request.stream():
            content += part
            if len(content) > MAX_MEGABYTES * 10**6:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "The upload broke off: send it again.") from None
    return bytes(content)


def _answer(predictor: Predictor, name: Path, content: bytes, heat_map: bool) -> dict[str, Any]:
    try:
        image = read_radiograph(name, content).image
    except Unreadable as error:
        raise HTTPException(422, f"The file cannot be read: {error}.") from None
    (answer,) = predictor.predict(image, heat_map)
    if not (heat := answer.heat):
        return answer.as_json()
    return answer.as_json() | {"image": embedded(heat.image), "heat_map": embedded(heat.picture())}
