import asyncio
import shutil
import socket
import ssl
import subprocess

import httpx
import pytest
from fastapi import FastAPI, Request
from fastapi.testclient import TestClient

from indoor_app.web.server import limits, listening
from indoor_app.web.server.access import Access, AccessGuard
from indoor_app.web.server.workers import Workers
from indoor_core import InputError

TOKEN = "a-token-of-the-tests"


def guarded(access=None):
    app = FastAPI()
    app.add_middleware(limits.SizeGuard)
    app.add_middleware(AccessGuard, access=access or Access())

    @app.api_route("/{path:path}", methods=["GET", "POST"])
    async def echo(path: str, request: Request):
        return {"path": path, "size": len(await request.body())}

    return app


def client_of(access=None):
    return TestClient(guarded(access), base_url="http://localhost:8050")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "127.0.0.1:9"}, 200),
        ({"Host": "[::1]:8050"}, 200),
        ({"Host": "other.example:8050"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Host": "192.0.2.7:8050"}, 403),
        ({"Host": "["}, 403),
        ({"Origin": "http://localhost:8050"}, 200),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
    ],
)
def test_other_sites_and_names_are_refused(headers, status):
    assert client_of().get("/api/x", headers=headers).status_code == status


def test_the_token_may_come_in_a_header_the_query_or_the_path():
    client = client_of(Access(TOKEN, frozenset({"venue.example"})))
    for path in ("/data", "/data?token=wrong", "/data?token=é", "/token/wrong/data", "/token/"):
        assert client.post(path).status_code == 401
    for path in (f"/data?token={TOKEN}", f"/token/{TOKEN}/data", f"/token/{TOKEN}//data"):
        assert client.post(path).json()["path"] == "data"
    for host, status in [("venue.example", 200), ("192.0.2.7:1", 200), ("other.example", 403)]:
        headers = {"Authorization": f"Bearer {TOKEN}", "Host": host}
        assert client.post("/data", headers=headers).status_code == status


def test_a_pages_token_becomes_a_cookie_and_leaves_the_address():
    client = client_of(Access(TOKEN))
    page = client.get(f"/phone?token={TOKEN}&a=1", headers={"Accept": "text/html"})
    assert page.url == "http://localhost:8050/phone?a=1"
    assert client.get(f"/token/{TOKEN}/phone?a=1", headers={"Accept": "text/html"}).url == page.url
    assert "HttpOnly" in page.history[0].headers["set-cookie"]
    assert client.post("/api/x").status_code == 200
    assert client.post("/api/x", headers={"Origin": "http://other.example"}).status_code == 403


def test_beyond_loopback_there_is_always_a_token_and_it_lasts(tmp_path, monkeypatch):
    monkeypatch.delenv("HYTRA_TOKEN", raising=False)
    assert listening.access_for("127.0.0.1", [], None, tmp_path).token is None
    ways = [("0.0.0.0", []), ("", []), ("192.0.2.7", []), ("127.0.0.1", ["proxy.example"])]
    (token,) = {listening.access_for(*way, None, tmp_path).token for way in ways}
    assert len(token) == 24 and (tmp_path / "token").stat().st_mode & 0o077 == 0
    with pytest.raises(InputError, match="12 to 200"):
        listening.access_for("0.0.0.0", [], "1234", tmp_path)


def test_a_taken_port_and_a_bad_certificate_are_named(hytra, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="in use"):
        hytra("serve", f"--port={taken.getsockname()[1]}", f"--data={tmp_path}")
    (tmp_path / "cert.pem").write_text("nothing")
    with pytest.raises(InputError, match="no PEM certificate"):
        hytra("serve", f"--cert={tmp_path / 'cert.pem'}", f"--data={tmp_path}")


def test_a_body_past_the_limit_is_refused_with_or_without_its_length(served):
    most = limits.API_BYTES
    with httpx.Client(base_url=served.url) as client:
        assert client.post("/api/locate", content=bytes(most + 1)).status_code == 413
        assert client.post("/data", content=iter([bytes(most // 8)] * 9)).status_code == 413
        assert client.get("/api/health").json()["status"] == "ok"
    assert client_of().post("/api/x", content=bytes(most)).json()["size"] == most


def test_stalled_requests_fill_the_server_only_for_a_while(monkeypatch):
    monkeypatch.setattr(limits, "STALL_S", 0.2)

    async def stalling():
        yield bytes(limits.API_BYTES)
        await asyncio.sleep(60)

    async def statuses():
        transport = httpx.ASGITransport(guarded())
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            posts = [client.post("/api/x", content=stalling()) for _ in range(5)]
            answers = [*await asyncio.gather(*posts), await client.post("/api/x", content=b"1")]
        return [answer.status_code for answer in answers]

    assert asyncio.run(statuses()) == [408] * 4 + [429, 200]


def test_workers_refuse_more_than_may_wait():
    async def outcomes():
        workers = Workers(1, most_waiting=2)
        jobs = [workers.run(abs, -n) for n in range(3)]
        return [*await asyncio.gather(*jobs, return_exceptions=True), await workers.run(abs, -5)]

    first, second, refused, later = asyncio.run(outcomes())
    assert (first, second, refused.status_code, later) == (0, 1, 429, 5)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_https_with_a_token_and_no_model(serve, tmp_path, capfd):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*make.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    flags = f"--cert={cert}", f"--key={key}", f"--token={TOKEN}"
    with (
        serve(tmp_path / "data", *flags) as server,
        httpx.Client(base_url=server.url, verify=ssl.create_default_context(cafile=cert)) as client,
    ):
        assert server.address == f"{server.url}/?token={TOKEN}" and "https" in server.url
        for path in ("/", "/phone", "/docs", "/openapi.json", "/static/base.css", "/api/health"):
            assert client.get(path).status_code == 401
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        refused = client.post("/api/locate", json={"scan": {}})
        assert refused.status_code == 409 and "--model" in refused.json()["detail"]
    shown = capfd.readouterr().err
    assert f"{server.url}/phone?token={TOKEN}" in shown and "█▀" in shown
