"""An emulated AWS account on loopback, with IAM enforced."""

import contextlib
import json
import os
import signal
import ssl
import subprocess
import sys
import time
import urllib.request
import venv
from importlib.metadata import version
from pathlib import Path

from tests.rehearsal.proxy import Proxy
from tests.support.certificates import self_signed
from tests.support.ports import free_port

ROOT = Path(__file__).parents[2]
HOST = "127.0.0.1"


@contextlib.contextmanager
def emulator(folder, cache_urls):
    """Yields the environment in which any AWS tool talks to it, as the account's root user."""
    port = free_port()
    apis = [f"*.execute-api.{region}.amazonaws.com" for region in cache_urls]
    certificate, key = self_signed(folder, also=apis)  # it enforces IAM only over TLS
    proxy = Proxy((HOST, port))
    environment = {
        **os.environ,
        "AWS_ENDPOINT_URL": f"https://{HOST}:{port}",
        "AWS_CA_BUNDLE": certificate,
        "NODE_EXTRA_CA_CERTS": certificate,
        "HTTPS_PROXY": proxy.url,
        "https_proxy": proxy.url,
        "NO_PROXY": HOST,
        "no_proxy": HOST,
    }
    own_settings = {
        "BIND_HOST": HOST,
        "MINISTACK_HOST": HOST,
        "REDIS_HOST": HOST,
        "GATEWAY_PORT": str(port),
        "IOT_MTLS_ENABLED": "0",
        "SFTP_ENABLED": "0",
        "DOCKER_HOST": "unix:///nonexistent.sock",
        "AUTH": "true",
        "USE_SSL": "1",
        "MINISTACK_SSL_CERT": certificate,
        "MINISTACK_SSL_KEY": key,
        "SSL_CERT_FILE": certificate,
        "PYTHONPATH": "",
        "TMPDIR": str(folder),
        "REHEARSAL_CACHE_URLS": json.dumps(cache_urls),
    }
    log = folder / "emulator.log"
    print(f"The emulator and the functions log to {log}")
    with log.open("wb") as output:
        process = subprocess.Popen(
            [_own_python(), "-I", Path(__file__).with_name("emulator_main.py")],
            env=environment | own_settings,
            cwd=folder,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # so that its function processes can be ended with it
        )
    try:
        _wait_until_ready(process, environment["AWS_ENDPOINT_URL"], certificate, log)
        yield environment
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        proxy.close()


def _own_python():
    """Functions run on the emulator's Python. Without Sunward there, they must use the layer."""
    pins = [f"{package}=={version(package)}" for package in ("ministack", "boto3", "cryptography")]
    folder = ROOT / ".build" / "emulator"
    python, stamp, wanted = folder / "bin" / "python", folder / "built", f"{sys.version} {pins}"
    if not stamp.exists() or stamp.read_text() != wanted:
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *pins], check=True)
        stamp.write_text(wanted)
    return python


def _wait_until_ready(process, endpoint, certificate, log):
    trusting = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=certificate))
    opener = urllib.request.build_opener(trusting, urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        try:
            opener.open(f"{endpoint}/_ministack/health", timeout=5).close()
            return
        except OSError:
            time.sleep(0.1)
    raise RuntimeError(f"The emulator did not start:\n{log.read_text()}")
