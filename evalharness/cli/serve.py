"""`evalharness serve`."""

import ipaddress
import os
import socket

import click

from evalharness.cli.options import POSITIVE, flags
from evalharness.support.errors import InputError, require_posix


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8321, show_default=True, help="0 is any."
)
@click.option(
    "--dataset", multiple=True, metavar="NAME", help="A card to serve, or a name to load now."
)
@flags("parallel", "python", "unsafe_no_sandbox")
@click.option(
    "--max-body-bytes", type=POSITIVE, default=32 << 20, show_default=True, help="More gives 413."
)
@click.option(
    "--max-queue",
    type=POSITIVE,
    default=8192,
    show_default=True,
    help="Completions that may wait. More gives 429.",
)
def serve(
    host: str,
    port: int,
    dataset: tuple[str, ...],
    parallel: int | None,
    python: str | None,
    unsafe_no_sandbox: bool,
    max_body_bytes: int,
    max_queue: int,
) -> None:
    """Judge completions over HTTP, for code_reward(url=...).

    Any address but loopback needs a token in EVALHARNESS_TOKEN, which clients set too.
    """
    require_posix()
    from evalharness.support.errors import require_extra

    require_extra("serve", "fastapi", "uvicorn")
    from evalharness.rewards.grades import TOKEN_VARIABLE
    from evalharness.rewards.service import Service, ServiceSettings

    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not token and not _is_loopback(host):
        raise InputError(f"Anyone could run code through {host!r}. Set {TOKEN_VARIABLE} first.")
    settings = ServiceSettings(
        host, token, dataset, parallel, python, max_body_bytes, max_queue, unsafe_no_sandbox
    )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family, backlog=2048) as listener:
        server = Service(settings)
        click.echo(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        server.run([listener])


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
