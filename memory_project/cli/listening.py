"""The socket that the web processes share."""

import errno
import socket

import click

BACKLOG = 2048

host_option = click.option("--host", default="127.0.0.1", help="The address to listen on.")
port_option = click.option(
    "--port", default=8000, type=click.IntRange(0, 65535), help="The port to listen on; 0 takes a free one."
)


def listen(*, host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise click.ClickException(f"Port {port} is in use. Choose another with --port.") from error
        raise click.ClickException(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error


def local_address(listener: socket.socket) -> str:
    """Return the host and port at which this machine reaches the socket, written as in a URL."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
