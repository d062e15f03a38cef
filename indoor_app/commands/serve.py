"""`serve`: the workbench, the HTTP API and the phone's pages in one process."""

import argparse
import socket
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags."""
    parser.add_argument("--model", type=Path, metavar="DIR", help="the workdir of a run")
    parser.add_argument("--data", type=Path, metavar="DIR", required=True, help="keeps uploads")
    parser.add_argument("--port", type=int, default=8050, help="0 picks a free one")


def run(args: argparse.Namespace) -> None:
    """Serves until interrupted. The first line of standard output is the address."""
    import uvicorn

    from indoor_app.server.app import create_app
    from indoor_app.server.services import Services

    app = create_app(Services.load(args.data, args.model))
    listener = socket.create_server(("127.0.0.1", args.port))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none")).run([listener])
