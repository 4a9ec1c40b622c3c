"""The judge over HTTP."""

import asyncio
import secrets
import socket
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Security
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from evalharness.benchmarks.loading import entry_name
from evalharness.judge.pool import dropping_jobs_once
from evalharness.rewards.grades import ROUTE, TOKEN_VARIABLE, Batch, Grades, grade_the_rest
from evalharness.rewards.grading import LocalGrader
from evalharness.rewards.pools import POOLS
from evalharness.support import plugins
from evalharness.support.errors import HarnessError, InputError

REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"description": "An unknown benchmark"},
    401: {"description": "The token is missing or wrong"},
    413: {"description": "The body, or the batch, is too large: split it"},
    429: {"description": "The queue is full: try again after Retry-After"},
    503: {"description": "The service began to stop before the whole body had come"},
}


@dataclass(frozen=True)
class ServiceSettings:
    host: str
    token: str
    datasets: Sequence[str]
    workers: int | None
    python: str | None
    max_body_bytes: int
    max_queue: int
    unsafe_no_sandbox: bool = False


class RequireToken:
    """As middleware, so that a stranger's body is never read."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._expected = f"Bearer {token}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and scope["method"] != "GET":
            given = Headers(scope=scope).get("authorization", "").encode()
            if not secrets.compare_digest(given, self._expected):
                detail = {"detail": f"The token is missing or wrong. Set {TOKEN_VARIABLE}."}
                app = JSONResponse(detail, 401, {"WWW-Authenticate": "Bearer"})
        await app(scope, receive, send)


class RefuseUnfinishedBodies:
    """Once the service is stopping. uvicorn would wait for the rest of a body for ever."""

    def __init__(self, app: ASGIApp, stopping: asyncio.Event) -> None:
        self._app = app
        self._stopping = stopping

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        more_body = scope["type"] == "http"

        async def receive_until_stopping() -> Message:
            nonlocal more_body
            if not more_body:
                return await receive()
            message = asyncio.ensure_future(receive())
            stop = asyncio.ensure_future(self._stopping.wait())
            await asyncio.wait([message, stop], return_when=asyncio.FIRST_COMPLETED)
            stop.cancel()
            if message.cancel():
                raise HTTPException(503, "The service is stopping.")
            more_body = message.result().get("more_body", False)
            if more_body and self._stopping.is_set():
                raise HTTPException(503, "The service is stopping.")
            return message.result()

        await self._app(scope, receive_until_stopping, send)


class Service(uvicorn.Server):
    def __init__(self, settings: ServiceSettings) -> None:
        self._stopping = asyncio.Event()
        app = build_app(settings)
        app.add_middleware(RefuseUnfinishedBodies, stopping=self._stopping)
        super().__init__(uvicorn.Config(app, log_level="warning"))

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._stopping.set()
        await super().shutdown(sockets)


def build_app(settings: ServiceSettings) -> FastAPI:
    """Loads the datasets and checks the sandbox, so that a broken judge never starts."""
    grader = LocalGrader(settings.workers, settings.python, False, settings.unsafe_no_sandbox)
    pool = POOLS.get(settings.workers, settings.python, False, settings.unsafe_no_sandbox)
    # A client never names a file of this machine.
    datasets = {name: name for name in plugins.installed(plugins.BENCHMARKS)}
    for dataset in settings.datasets:
        datasets[grader.benchmark(dataset)[0].name] = datasets[Path(dataset).name] = dataset
    queued = 0

    app = FastAPI(title="evalharness", version=version("evalharness"), redoc_url=None)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=settings.max_body_bytes)
    if settings.token:
        app.add_middleware(RequireToken, token=settings.token)
    else:  # or a web page could reach it, by a name of its own that points here
        hosts = ["localhost", "127.0.0.1", "[::1]", settings.host]
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)

    @app.exception_handler(RequestValidationError)
    async def refuse(request: Request, error: RequestValidationError) -> JSONResponse:
        """FastAPI's own reply repeats the input, and fails on one that JSON cannot hold."""
        problems = [
            {
                "loc": [ascii(part).strip("'") for part in p["loc"]],
                "msg": p["msg"],
                "type": p["type"],
            }
            for p in error.errors()[:10]
        ]
        return JSONResponse({"detail": problems}, 422)

    @app.get("/health")
    async def health() -> dict[str, str | int]:
        """The sandbox's level, the workers, and the completions that are not yet graded."""
        level = pool.config.guards.level
        return {"status": "ok", "sandbox": level, "workers": pool.size, "queued": queued}

    @app.post(ROUTE, responses=REFUSALS, dependencies=[Security(HTTPBearer(auto_error=False))])
    async def judge(batch: Batch, request: Request) -> Grades:
        """Find the program in each completion, and run it against its tests."""
        nonlocal queued
        size = len(batch.items)
        if batch.dataset:
            name = Path(batch.dataset).name
            is_in_family = entry_name(name) != name and "." not in name
            if (dataset := name if is_in_family else datasets.get(name)) is None:
                raise HTTPException(400, f"This judge serves only: {', '.join(datasets)}.")
            batch = batch.model_copy(update={"dataset": dataset})
        if size > settings.max_queue:
            raise HTTPException(413, f"A batch may have {settings.max_queue} items.")
        if queued + size > settings.max_queue:
            raise HTTPException(429, "The queue is full.", {"Retry-After": "1"})
        queued += size
        abandoned = threading.Event()
        hang_up = asyncio.ensure_future(request.receive())  # all that can follow the body
        hang_up.add_done_callback(lambda _: abandoned.set())
        try:
            with dropping_jobs_once(abandoned):
                grade = partial(grader.grade, batch)
                return Grades(grades=await run_in_threadpool(grade_the_rest, batch.items, grade))
        except HarnessError as error:
            raise HTTPException(400 if isinstance(error, InputError) else 500, str(error)) from None
        finally:
            hang_up.cancel()
            queued -= size

    return app
