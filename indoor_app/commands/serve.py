"""`serve`: the workbench, the HTTP API and the phone's pages in one process."""

import argparse
import contextlib
import gc
import logging
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

if TYPE_CHECKING:
    from indoor_app.web.server.services import Services

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags."""
    parser.add_argument(
        "--model", type=Path, metavar="DIR", help="the workdir of a run: a venue or a locator"
    )
    parser.add_argument(
        "--data",
        type=Path,
        metavar="DIR",
        default=platformdirs.user_data_path("hytra-jax"),
        help="where uploads, recordings and surveys are kept (default: %(default)s)",
    )
    parser.add_argument("--port", type=int, default=8050, help="default 8050; 0 picks a free one")
    parser.add_argument(
        "--host", default="127.0.0.1", help="0.0.0.0 lets in other machines that have the token"
    )
    parser.add_argument(
        "--name",
        action="append",
        default=[],
        help="a host name that the server goes by, such as that of its certificate or proxy",
    )
    parser.add_argument(
        "--token", help="by default $HYTRA_TOKEN, or else one is made and kept in --data"
    )
    parser.add_argument(
        "--cert", type=Path, metavar="FILE", help="a PEM certificate: phones' sensors need HTTPS"
    )
    parser.add_argument("--key", type=Path, metavar="FILE", help="its key, if that is another file")


def _announce(args: argparse.Namespace, port: int, token: str | None) -> None:
    import segno

    from indoor_app.web.server.access import TOKEN_PATH, is_loopback
    from indoor_app.web.server.listening import reachable_as

    scheme = "https" if args.cert else "http"
    base, *others = [f"{scheme}://{name}:{port}" for name in args.name + reachable_as(args.host)]
    print(f"{base}/?token={token}" if token else f"{base}/", flush=True)
    _log.info("Open that address. The API is at /docs, files are in %s; Ctrl+C stops.", args.data)
    if token is None:
        return
    if others:
        _log.info("The server also answers at %s.", ", ".join(others))
    _log.info("Give scanner apps %s%s%s. For a phone's browser:", base, TOKEN_PATH, token)
    if sys.stderr.encoding.lower().startswith("utf"):
        segno.make_qr(f"{base}/phone?token={token}").terminal(sys.stderr, border=2, compact=True)
    _log.info("%s/phone?token=%s", base, token)
    if not (args.cert or is_loopback(args.host)):
        _log.warning("Without --cert nothing is encrypted, and browsers withhold motion sensors.")


def _warm_up(services: "Services") -> None:
    services.warm_up()
    # The collector holds every request up, so it runs often and skips what start-up has made.
    gc.collect()
    gc.freeze()
    gc.set_threshold(5000)
    services.warm.set()


def run(args: argparse.Namespace) -> None:
    """Serves until interrupted. Standard output gets the address, and nothing else."""
    from indoor_app.web.server import listening

    listening.check_certificate(args.cert, args.key)
    with listening.listen(args.host, args.port) as listener:
        import uvicorn

        from indoor_app.web.app import create_app
        from indoor_app.web.server.services import Services
        from indoor_core.training.devices import one_thread_a_program

        one_thread_a_program()
        services = Services.load(args.data.absolute(), args.model and args.model.absolute())
        access = listening.access_for(args.host, args.name, args.token, services.data_dir)
        config = uvicorn.Config(
            create_app(services, access),
            ssl_certfile=args.cert,
            ssl_keyfile=args.key,
            # uvloop accepts one connection a turn, so a flood would wait unseen and get no 429.
            loop="asyncio",
            ws="none",
            log_level="error",
            access_log=False,  # It would hold tokens.
            server_header=False,
            timeout_keep_alive=30,
            timeout_graceful_shutdown=5,
        )
        threading.Thread(target=_warm_up, args=[services]).start()
        _announce(args, listener.getsockname()[1], access.token)
        with contextlib.suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
