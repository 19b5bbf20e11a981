"""Run the service behind nginx, set up as docs/deployment.md says, and use it over TLS.

python -m benchmarks.deployment

It needs nginx and openssl on the PATH, and listens on the loopback address only.
"""

import re
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import click
import httpx

from harness.service import CHECKOUT, Service, start_service
from memory_project.cli.postgres.embedded import OWNER, EmbeddedServer
from memory_project.cli.postgres.provisioning import connect
from recalld_core.limits import Limits

MARKER = "zebrafish"
TOKEN = "the-token-that-prometheus-has"

Check = tuple[str, bool]


@click.command(help=__doc__)
def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"https://127.0.0.1:{port}"
    settings = {
        "RECALLD_PUBLIC_URL": url,
        "RECALLD_TRUSTED_PROXIES": "127.0.0.1",
        "RECALLD_METRICS_TOKEN": TOKEN,
        "RECALLD_ACCESS_LOG": "1",
        "RECALLD_WEB_PROCESSES": "2",
    }
    passed = True
    with (
        tempfile.TemporaryDirectory() as scratch,
        start_service(env=settings) as service,
        _nginx(Path(scratch), port=port, behind=service) as trust,
        httpx.Client(base_url=url, verify=trust, timeout=60) as browser,
        httpx.Client(base_url=url, verify=trust, timeout=60) as api,
    ):
        api.headers["Authorization"] = f"Bearer {service.new_tenant().api_key}"
        for part in (
            _commands(service),
            _screens(service, browser),
            _api(service, api),
            _stop(service, api),
            _logs(service, api, Path(scratch)),
        ):
            for name, good in part:
                click.echo(f"{'ok' if good else 'FAILED':7}{name}")
                passed &= good
    raise SystemExit(not passed)


@contextmanager
def _nginx(folder: Path, *, port: int, behind: Service) -> Iterator[ssl.SSLContext]:
    certify = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem -subj /CN=recalld"
    )
    subprocess.run(
        [*certify.split(), "-addext", "subjectAltName=IP:127.0.0.1"],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    [block] = re.findall(r"```nginx\n(.*?)```", (CHECKOUT / "docs/deployment.md").read_text(), re.DOTALL)
    block = re.sub("/etc/ssl/recalld|/var/log/nginx", str(folder), block)
    block = block.replace("127.0.0.1:8000", behind.url.removeprefix("http://"))
    block = block.replace("listen 443", f"listen 127.0.0.1:{port}")
    spools = "".join(
        f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    own = "daemon off; master_process off; pid nginx.pid; events {}"
    (folder / "nginx.conf").write_text(f"{own} http {{ access_log off; {spools}\n{block}}}")
    folder.chmod(0o755)
    with subprocess.Popen(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            while nginx.poll() is None and not (folder / "nginx.pid").exists():
                time.sleep(0.05)
            yield ssl.create_default_context(cafile=folder / "certificate.pem")
        finally:
            nginx.terminate()


def _commands(service: Service) -> Iterator[Check]:
    def manage(*arguments: str) -> bool:
        command = [sys.executable, str(CHECKOUT / "manage.py"), *arguments]
        return not subprocess.run(command, env=service.environment).returncode

    yield "check --deploy finds no issue", manage("check", "--deploy", "--fail-level", "WARNING")
    yield "doctor finds no risky setting", not re.search("warning +settings", service.command("doctor"))
    failing = f"from django_q.tasks import async_task; async_task('builtins.int', '{MARKER}')"
    yield "A task is queued that will choke on the marker", manage("shell", "-v0", "-c", failing)


def _screens(service: Service, browser: httpx.Client) -> Iterator[Check]:
    [password] = re.findall(r"Password +(\S+)", _log(service))
    page = browser.get("/admin/", follow_redirects=True)
    form = {"username": "admin", "password": password, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
    forged = browser.post(page.url, data=form, headers={"Origin": "https://elsewhere.example"})
    yield "A form from another site is refused", forged.status_code == 403
    origin = {"Origin": str(browser.base_url).rstrip("/")}
    browser.post(page.url, data={**form, "username": MARKER, "password": MARKER}, headers=origin)
    home = browser.post(page.url, data=form, headers=origin, follow_redirects=True)
    yield (
        "A member signs in",
        home.is_success and "sessionid" in browser.cookies and home.url.scheme == "https",
    )
    yield "Cookies are secure", all(cookie.secure for cookie in browser.cookies.jar)
    yield "Pages carry HSTS", "Strict-Transport-Security" in home.headers
    yield "Static files are served", browser.get("/static/console/console.css").is_success
    plain = httpx.get(f"{service.url}/admin/")
    yield "A page asked for in the clear redirects", plain.headers["Location"].startswith("https://")


def _api(service: Service, api: httpx.Client) -> Iterator[Check]:
    api.post("/v1/sources", json={"text": f"The {MARKER} is fed at noon.", "user_id": MARKER})
    question = {"query": f"When is the {MARKER} fed?", "user_id": MARKER}
    answers = [api.post("/v1/recall", json=question).json() for _ in range(2)]
    yield "A write is recalled", all("noon" in answer["context"] for answer in answers)
    following = api.get("/v1/recalls", params={"limit": 1, "user_id": MARKER}).json()["next"]
    yield "The next page has the public address", following.startswith(str(api.base_url))
    largest = f"<p>{MARKER}".encode().ljust(Limits().file_bytes)
    yield "The largest file passes", api.post("/v1/sources", files={"file": ("a.html", largest)}).is_success
    prometheus = {"Authorization": f"Bearer {TOKEN}"}
    yield "The proxy hides the metrics", api.get("/metrics", headers=prometheus).status_code == 404
    while len(set(re.findall(r'"pid": (\d+).*"/healthz"', _log(service)))) < 2:
        httpx.get(f"{service.url}/healthz")  # until each process has requests of its own to count
    time.sleep(0.2)  # a request is logged after it is answered
    answered = _log(service).count('"/healthz"')
    scrapes = [httpx.get(f"{service.url}/metrics", headers=prometheus).text for _ in range(10)]
    counted = f'recalld_requests_total{{method="GET",route="/healthz",status="200"}} {answered}.0'
    yield "Each scrape adds up both web processes", all(counted in text for text in scrapes)
    yield "Metrics hold nothing that was sent", MARKER not in scrapes[-1]


def _stop(service: Service, api: httpx.Client) -> Iterator[Check]:
    assert service.process
    folder = Path(service.environment["RECALLD_DATA_DIR"])
    with (
        connect(EmbeddedServer(folder, folder / "postgres").url(OWNER)) as owner,
        ThreadPoolExecutor() as pool,
    ):
        with owner.transaction():
            owner.execute("LOCK TABLE recall_receipt IN EXCLUSIVE MODE")
            in_flight = pool.submit(api.post, "/v1/recall", json={"query": MARKER})
            while not (owner.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount or in_flight.done()):
                time.sleep(0.05)
            service.process.terminate()
            time.sleep(2)
            late = api.get("/v1/sources", params={"user_id": MARKER})
            yield (
                "After SIGTERM, a new request is turned away",
                late.status_code == 502 and not in_flight.done(),
            )
        yield "The one in flight is answered", in_flight.result().status_code == 200
    yield "The service ends with status 0", service.process.wait() == 0


def _logs(service: Service, api: httpx.Client, folder: Path) -> Iterator[Check]:
    files = [*folder.glob("*.log"), Path(service.environment["RECALLD_DATA_DIR"], "postgres.log")]
    everything = _log(service) + "".join(file.read_text() for file in files)
    key = api.headers["Authorization"].removeprefix("Bearer ")
    yield "No log holds text, a query, an id or the key", MARKER not in everything and key not in everything
    yield "The task's failure is logged", "Failed 'builtins.int'" in everything
    last_answered = re.findall(r"POST 200 \S+ (\w+)", (folder / "recalld.log").read_text())[-1]
    yield "The proxy's request id is in the service's log", last_answered in _log(service)


def _log(service: Service) -> str:
    assert service.log
    return service.log.read_text()


main()
