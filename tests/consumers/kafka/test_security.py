"""TLS, SASL and ACLs on a real broker. One test, so that only one test process starts it."""

import base64
import json
import logging
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product

import pytest
from confluent_kafka import admin as acl

from consumers.kafka import CLIENTS, Properties, connect
from consumers.kafka.client import RefusedError
from tests.broker import PASSWORD, USER
from tests.consumers.conftest import started
from tests.support.logging_states import silenced
from tests.support.round_trip import put, readings, records_in, worker_on
from tests.support.waiting import eventually

CLIENT_SECRET = "staple+of/the=horse"
WRONG = "not-the-password"
MECHANISMS = ("SCRAM-SHA-512", "PLAIN", "OAUTHBEARER")
FAILURES = {
    "authentication": {"secret": WRONG},
    "certificate.verify": {"trusting": False},
    "token": {"secret": WRONG, "mechanism": "OAUTHBEARER"},
}


class TokenEndpoint(BaseHTTPRequestHandler):
    """Grants the unsigned tokens that Kafka accepts when it is given no keys."""

    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"]))
        login = base64.b64decode(self.headers["Authorization"].split()[1]).decode()
        if login != f"app:{CLIENT_SECRET}" or b"grant_type=client_credentials" not in form:
            return self.send_error(401)
        claims = {"sub": USER, "iat": int(time.time()) - 5, "exp": int(time.time()) + 3600}
        parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
        token = "".join(base64.urlsafe_b64encode(part).decode().rstrip("=") + "." for part in parts)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        return self.wfile.write(json.dumps({"access_token": token, "expires_in": 3600}).encode())

    def log_message(self, *_):
        pass


@contextmanager
def token_endpoint():
    with ThreadingHTTPServer(("127.0.0.1", 0), TokenEndpoint) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}/token"
        server.shutdown()


class Secured:
    def __init__(self, cluster, token_url):
        self.cluster, self._token_url = cluster, token_url
        self.superuser = connect(Properties(cluster.address))

    def client(self, client_name, mechanism="SCRAM-SHA-512", secret=None, trusting=True):
        given = {"security.protocol": "sasl_ssl", "sasl.mechanisms": mechanism}
        if trusting:
            given["ssl.ca.location"] = str(self.cluster.certificate)
        if mechanism == "OAUTHBEARER":
            given["sasl.oauthbearer.method"] = "oidc"
            given["sasl.oauthbearer.client.id"] = "app"
            given["sasl.oauthbearer.client.secret"] = secret or CLIENT_SECRET
            given["sasl.oauthbearer.token.endpoint.url"] = self._token_url
        else:
            given |= {"sasl.username": USER, "sasl.password": secret or PASSWORD}
        return connect(Properties(self.cluster.secure_address, given), client_name)

    def grant(self, rights):
        admin = acl.AdminClient({"bootstrap.servers": self.cluster.address, "log_level": 0})
        bindings = [
            acl.AclBinding(
                kind,
                name.rstrip("*"),
                "PREFIXED" if name.endswith("*") else "LITERAL",
                f"User:{USER}",
                "*",
                operation,
                "ALLOW",
            )
            for kind, name, operations in rights
            for operation in operations.split()
        ]
        for creation in admin.create_acls(bindings).values():
            creation.result()
        everything = acl.AclBindingFilter("ANY", None, "ANY", None, None, "ANY", "ANY")
        eventually(lambda: set(bindings) <= set(admin.describe_acls(everything).result()))


def documented_rights(name):
    """The table in docs/operations.md."""
    return [
        ("TOPIC", name, "READ"),
        ("TOPIC", f"{name}-out", "CREATE WRITE DESCRIBE_CONFIGS"),
        ("TOPIC", f"{name}.*", "CREATE READ WRITE DELETE DESCRIBE_CONFIGS"),
        ("GROUP", name, "READ"),
        ("TRANSACTIONAL_ID", f"{name}.*", "WRITE"),
    ]


def check_a_worker_runs_with_the_documented_rights(secured, client_name):
    name = f"allowed-{client_name}"
    put(secured.superuser, name, readings(20))
    secured.grant(documented_rights(name))
    worker = worker_on(secured.client(client_name), name)
    worker.run()
    assert len(records_in(secured.superuser, f"{name}-out")) == worker.model.records == 20
    assert PASSWORD.encode() not in bytes(worker.model.to_bytes())


def check_a_missing_right_stops_a_worker(secured, client_name):
    name = f"denied-{client_name}"
    put(secured.superuser, name, readings(20))
    secured.grant(documented_rights(name)[:-1])
    with (
        silenced("disable"),
        pytest.raises(RefusedError, match=r"(?i)transactional.?id.?authorization"),
    ):
        worker_on(secured.client(client_name), name).run()


def check_a_user_with_no_rights_is_told_of_the_topic(secured, client_name):
    put(secured.superuser, "closed", readings(1))
    with closing(secured.client(client_name).admin()) as admin:
        time.sleep(1)  # For any refusal of the client itself to arrive.
        with pytest.raises(RefusedError, match=r"(?i)closed.*topic.?authorization"):
            admin.describe("closed")


def check_a_login(secured, client_name, mechanism):
    with closing(secured.client(client_name, mechanism).admin()) as admin:
        assert admin.describe(f"allowed-{client_name}")


def command_with(properties, client_name):
    pairs = [f"-X{name}={value}" for name, value in properties.given.items()]
    command = [sys.executable, "-m", "consumers", "send", "-", "--topic", "any"]
    return subprocess.run(
        [*command, "--client", client_name, *pairs], input="{}", capture_output=True, text=True
    )


def check_a_failed_login_says_why(ended, cause):
    (line,) = ended.stderr.splitlines()
    assert ended.returncode == 1
    assert re.search(cause, line, re.IGNORECASE)
    assert WRONG not in line


def test_both_clients_on_a_secured_broker(subtests, caplog, capfd):
    caplog.set_level(logging.DEBUG, "kafka")
    caplog.set_level(logging.DEBUG, "consumers")
    with ExitStack() as stack:
        secured = Secured(started(stack, secure=True), stack.enter_context(token_endpoint()))
        for client_name in CLIENTS:
            with subtests.test("no rights", client=client_name):
                check_a_user_with_no_rights_is_told_of_the_topic(secured, client_name)
        for client_name in CLIENTS:
            with subtests.test("documented rights", client=client_name):
                check_a_worker_runs_with_the_documented_rights(secured, client_name)
            with subtests.test("missing right", client=client_name):
                check_a_missing_right_stops_a_worker(secured, client_name)
        for client_name, mechanism in product(CLIENTS, MECHANISMS):
            with subtests.test(mechanism, client=client_name):
                check_a_login(secured, client_name, mechanism)
        pool = stack.enter_context(ThreadPoolExecutor(6))  # Each waits out a deadline.
        attempts = {
            (name, cause): pool.submit(command_with, secured.client(name, **how).properties, name)
            for name, (cause, how) in product(CLIENTS, FAILURES.items())
        }
        for (client_name, cause), attempt in attempts.items():
            with subtests.test(cause, client=client_name):
                check_a_failed_login_says_why(attempt.result(), cause)
    logs = caplog.text + capfd.readouterr().err
    assert "sasl_plain_password" in logs
    assert [secret for secret in (PASSWORD, CLIENT_SECRET) if secret in logs] == []
