"""Listing and installing from an index on loopback, behind TLS and a password."""

import base64
import functools
import http.server
import os
import shutil
import ssl
import subprocess
import threading
from pathlib import Path
from urllib.parse import quote

import pip
import pytest
from uv import find_uv_bin

USER, PASSWORD = "reader", "s3sa/me@Opens-77"
SCAN = ["scan", "job.py", "--package", "toylib"]


class Guarded(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        if (
            self.headers["Authorization"]
            == "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        ):
            return super().send_head()
        return self.send_error(401)

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """An authority, and what it signed for the server and for a client."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    folder = tmp_path_factory.mktemp("keys")

    def make(name, *options):
        new = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.crt"
        subprocess.run(["openssl", *new.split(), *options], cwd=folder, check=True, capture_output=True)
        (folder / f"{name}.pem").write_text(
            "".join((folder / f"{name}.{end}").read_text() for end in ("crt", "key"))
        )

    make("ca", "-addext", "keyUsage=keyCertSign")
    signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
    for name in ("server", "client"):
        make(name, *signed.split())
    return folder


class Private:
    def __init__(self, server, context, index, python):
        self.context, self.index, self.python, self.env = context, index, python, index.sandbox.env
        self.host = f"127.0.0.1:{server.server_port}"
        self.url = f"https://{self.host}/simple"
        self.url_with_login = f"https://{USER}:{quote(PASSWORD, safe='')}@{self.host}/simple"

    def pip_conf(self, text):
        (self.python.parent.parent / "pip.conf").write_text(text)

    def scan(self, **env):
        """Returns what it printed, having checked that the password is neither in that nor in a cache."""
        result = self.index.sandbox.cli(*SCAN, "--python", self.python, **{k: str(v) for k, v in env.items()})
        printed = result.stdout + result.stderr
        files = [file for file in self.index.cache.parent.rglob("*") if file.is_file()]
        for spelling in (PASSWORD[-8:], base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()):
            assert spelling not in printed
            assert not [file for file in files if spelling.encode() in file.read_bytes()]
        return printed

    def works(self, **env):
        return ["1", "to", "2", "(2)", "passed"] in map(str.split, self.scan(**env).splitlines())


@pytest.fixture
def private(index, keys, python, tmp_path_factory):
    index.releases("pass", "pass")
    handler = functools.partial(Guarded, directory=index.folder.parent)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=keys / "ca.crt")
    context.load_cert_chain(keys / "server.pem")
    env, home = index.sandbox.env, tmp_path_factory.mktemp("home")
    for name in ("UV_DEFAULT_INDEX", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        env.pop(name, None)
    env.update(dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "XDG_DATA_HOME"), str(home)))
    env["NO_PROXY"] = "127.0.0.1"
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        yield Private(server, context, index, python)
        server.shutdown()


@pytest.mark.parametrize("has_pip", [True, False])
def test_the_pip_conf_of_the_ranks_environment_counts(private, keys, python, has_pip):
    if has_pip:
        (next(python.parent.parent.glob("lib/*/site-packages")) / "pip").symlink_to(Path(pip.__file__).parent)
    private.pip_conf(
        f"[global]\nindex-url = {private.url}/wrong\ncert = {keys}/ca.crt\nquiet = 1\nfind-links = /nowhere\n"
        f"[install]\nindex-url = {private.url_with_login}\n"
    )
    assert private.works()


def test_pips_variables_netrc_and_trusted_hosts_count(private, tmp_path_factory):
    netrc = tmp_path_factory.mktemp("netrc") / "netrc"
    netrc.write_text(f"machine 127.0.0.1 login {USER} password {PASSWORD}\n")
    private.pip_conf(f"[global]\nindex-url = {private.url}/wrong\n")
    assert private.works(PIP_INDEX_URL=private.url, PIP_TRUSTED_HOST=private.host, NETRC=netrc)


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT"])
def test_an_extra_index_and_a_client_certificate(private, keys, variable):
    private.context.verify_mode = ssl.CERT_REQUIRED
    private.pip_conf(
        f"[global]\nindex-url = {private.url_with_login}/empty\nextra-index-url = {private.url_with_login}\n"
        f"client-cert = {keys}/client.pem\n"
    )
    assert private.works(**{variable: keys / "ca.crt"})


def test_pips_find_links_without_an_index(private, keys):
    private.pip_conf(f"[global]\nno-index = yes\nfind-links = {private.url_with_login}/toylib/\n")
    assert private.works(SSL_CERT_FILE=keys / "ca.crt")


def test_uvs_index_with_its_login_in_the_url(private, keys):
    assert private.works(UV_DEFAULT_INDEX=private.url_with_login, SSL_CERT_FILE=keys / "ca.crt")


def test_uvs_named_index_in_its_file(private, script):
    del private.env["UV_NO_CONFIG"]
    index = f'[[index]]\nname = "our-own"\nurl = "{private.url}"\ndefault = true'
    script(f'allow-insecure-host = ["{private.host}"]\n{index}', name="uv.toml")
    assert private.works(UV_INDEX_OUR_OWN_USERNAME=USER, UV_INDEX_OUR_OWN_PASSWORD=PASSWORD)


def test_a_login_that_uv_has_stored(private, keys):
    login = [find_uv_bin(), "auth", "login", private.url, f"--username={USER}", "--password=-"]
    subprocess.run(login, input=PASSWORD.encode(), env=private.env, check=True, capture_output=True)
    assert private.works(UV_DEFAULT_INDEX=private.url, SSL_CERT_FILE=keys / "ca.crt")


def test_an_unknown_certificate_and_a_wrong_login_are_refused(private, keys):
    assert "CERTIFICATE_VERIFY_FAILED" in private.scan(PIP_INDEX_URL=private.url_with_login)
    stranger = private.url_with_login.replace(USER, "stranger")
    assert "(401)" in private.scan(PIP_INDEX_URL=stranger, PIP_CERT=keys / "ca.crt")


def test_a_download_that_fails_shows_no_password(private, keys):
    next(private.index.folder.glob("toylib/toylib-2-*")).unlink()
    assert "uv failed" in private.scan(PIP_INDEX_URL=private.url_with_login, PIP_CERT=keys / "ca.crt")


def test_a_broken_pip_conf_stops_the_command(private):
    private.pip_conf(f"index-url = {private.url_with_login}\n")
    assert "pip config list` failed" in private.scan(UV_OFFLINE=1)


@pytest.mark.parametrize(("strategy", "seen"), [("first-index", "1"), ("unsafe-best-match", "12")])
def test_listing_follows_uvs_strategy(index, tmp_path_factory, strategy, seen):
    index.releases("pass")
    first = shutil.copytree(index.folder, tmp_path_factory.mktemp("first") / "simple")
    index.publish("toylib", 2, "def work(): pass")
    index.sandbox.env.update(UV_INDEX=first.as_uri(), UV_INDEX_STRATEGY=strategy)
    releases = index.answer(" ".join(SCAN))["releases"]
    assert [(each["version"], each["status"]) for each in releases] == [
        (version, "passed") for version in seen
    ]


def test_a_release_from_one_index_does_not_stand_in_for_anothers(index, tmp_path_factory):
    index.releases("pass")
    other = shutil.copytree(index.folder, tmp_path_factory.mktemp("other") / "simple")
    os.remove(index.folder / "toylib/index.html")
    index.releases("raise KeyError")
    assert index.answer(" ".join(SCAN))["releases"][0]["status"] == "failed"
    index.sandbox.env["UV_DEFAULT_INDEX"] = other.as_uri()
    assert index.answer(" ".join(SCAN))["releases"][0]["status"] == "passed"
