import contextlib
import dataclasses
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

MAIN = Path(__file__).parents[3] / "main.py"
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@dataclasses.dataclass
class Served:
    url: str  # Without a final slash.
    data_dir: Path
    process: subprocess.Popen
    address: str  # As printed, with the token if there is one.


@pytest.fixture(scope="session")
def serve():
    """`with serve(data_dir, *flags) as served:` runs a `serve` process of the test's own."""

    @contextlib.contextmanager
    def start(data_dir, *flags):
        command = [sys.executable, MAIN, "serve", "--port=0", f"--data={data_dir}", *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                address = process.stdout.readline().strip()
                assert address, "serve did not start"
                scheme, host, *_ = urlsplit(address)
                yield Served(f"{scheme}://{host}", Path(data_dir), process, address)
            finally:
                process.terminate()

    return start


@pytest.fixture(scope="session")
def served(serve, venue, tmp_path_factory):
    """One `serve` process with the test venue, shared by a worker's tests."""
    with serve(tmp_path_factory.mktemp("served"), f"--model={venue}") as server:
        yield server


@pytest.fixture(scope="module")
def client(served):
    with httpx.Client(base_url=served.url, timeout=120) as client:
        yield client


@pytest.fixture
def full_disk():
    """`with full_disk(size):` no file of this process can grow past that many bytes."""

    @contextlib.contextmanager
    def limited(size_bytes):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limited


@pytest.fixture(scope="module")  # Playwright holds the thread's event loop while it is open.
def browser():
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if path is None:
        pytest.skip("needs Chromium on PATH, such as from `apt-get install chromium`")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(browser):
    """A page that fails its test on a console error, or on a request that would leave the machine.

    A test that provokes errors checks them in `page.problems`, and then clears that list.
    """
    context = browser.new_context(viewport={"width": 1366, "height": 820})
    page = context.new_page()
    page.problems = problems = []

    def leaves(url):
        return url.startswith("http") and urlsplit(url).hostname not in ("127.0.0.1", "localhost")

    def stop(route):
        problems.append(f"request to {route.request.url}")
        route.abort()

    context.route(leaves, stop)
    page.on("console", lambda line: problems.append(line.text) if line.type == "error" else None)
    page.on("pageerror", lambda error: problems.append(str(error)))
    yield page
    seen = list(problems)
    context.close()
    assert not seen
