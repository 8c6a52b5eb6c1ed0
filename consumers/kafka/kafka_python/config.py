"""librdkafka's property names as kafka-python's arguments, so that `-X` means one thing."""

import base64
import json
import logging
import ssl
import time
from collections.abc import Callable
from http.client import HTTPException
from typing import Any
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from kafka.codec import has_lz4
from kafka.errors import SaslAuthenticationFailedError
from kafka.net.sasl.oauth import AbstractTokenProvider

from consumers.kafka.client import DEADLINE
from consumers.kafka.properties import Properties
from stream_nb.errors import OptionError


class _Secret(str):
    """kafka-python logs its arguments at the debug level."""

    def __repr__(self) -> str:
        return "'***'"


_SAME_NUMBERS = (
    "batch.size",
    "connections.max.idle.ms",
    "fetch.max.bytes",
    "fetch.min.bytes",
    "heartbeat.interval.ms",
    "linger.ms",
    "max.partition.fetch.bytes",
    "max.poll.interval.ms",
    "reconnect.backoff.max.ms",
    "reconnect.backoff.ms",
    "request.timeout.ms",
    "retry.backoff.ms",
    "session.timeout.ms",
    "transaction.timeout.ms",
)
_ARGUMENTS: dict[str, tuple[str, Callable[[str], Any]]] = {
    **{name: (name.replace(".", "_"), int) for name in _SAME_NUMBERS},
    "bootstrap.servers": ("bootstrap_servers", lambda text: text.replace(" ", "").split(",")),
    "client.id": ("client_id", str),
    "client.rack": ("client_rack", str),
    "compression.type": ("compression_type", lambda text: None if text == "none" else text),
    "fetch.wait.max.ms": ("fetch_max_wait_ms", int),
    "group.instance.id": ("group_instance_id", str),
    "message.max.bytes": ("max_request_size", int),
    "sasl.kerberos.service.name": ("sasl_kerberos_service_name", str),
    "sasl.mechanism": ("sasl_mechanism", str.upper),
    "sasl.password": ("sasl_plain_password", _Secret),
    "sasl.username": ("sasl_plain_username", str),
    "security.protocol": ("security_protocol", str.upper),
    "ssl.ca.location": ("ssl_cafile", str),
    "ssl.certificate.location": ("ssl_certfile", str),
    "ssl.cipher.suites": ("ssl_ciphers", str),
    "ssl.endpoint.identification.algorithm": ("ssl_check_hostname", lambda text: text != "none"),
    "ssl.key.location": ("ssl_keyfile", str),
    "ssl.key.password": ("ssl_password", _Secret),
    "topic.metadata.refresh.interval.ms": ("metadata_max_age_ms", int),
}
_OAUTH = "sasl.oauthbearer."
_OAUTH_NEEDS = ("method", "client.id", "client.secret", "token.endpoint.url")
_OAUTH_NAMES = {
    "https.ca.location",
    *(_OAUTH + name for name in (*_OAUTH_NEEDS, "scope", "extensions")),
}


def _is_above_debug(record: logging.LogRecord) -> bool:
    return record.levelno > logging.DEBUG


def arguments(properties: Properties) -> dict[str, Any]:
    """The arguments of all three kafka-python classes together."""
    translated: dict[str, Any] = {}
    oauth = {}
    for name, value in properties.with_defaults().items():
        if name in _OAUTH_NAMES:
            oauth[name.removeprefix(_OAUTH)] = value
            continue
        if name not in _ARGUMENTS:
            raise OptionError(
                f'kafka-python has no property like "{name}"; '
                "leave it out, or use --client confluent-kafka"
            )
        argument, convert = _ARGUMENTS[name]
        try:
            translated[argument] = convert(value)
        except ValueError:
            raise OptionError(f'{name} must be a whole number, not "{value}"') from None
    if translated.get("compression_type") == "lz4" and not has_lz4():
        raise OptionError(
            "kafka-python cannot write compression.type=lz4 without the lz4 package, which has no "
            "build for Python 3.15; use --client confluent-kafka, or compression.type=zstd"
        )
    if "sasl_mechanism" in translated:
        # At the debug level these log every request, and one request holds the password. A filter
        # outlasts `dictConfig`, which resets levels.
        for logger in ("kafka.net.connection", "kafka.protocol.parser"):
            logging.getLogger(logger).addFilter(_is_above_debug)
    if translated.get("sasl_mechanism") == "OAUTHBEARER":
        translated["sasl_oauth_token_provider"] = ClientCredentials(oauth)
    return translated


class ClientCredentials(AbstractTokenProvider):  # type: ignore[misc]
    """The OAuth grant that librdkafka makes under `sasl.oauthbearer.method=oidc`."""

    def __init__(self, settings: dict[str, str]) -> None:
        if missing := [_OAUTH + name for name in _OAUTH_NEEDS if name not in settings]:
            raise OptionError(f"OAUTHBEARER needs {', '.join(missing)}; the method is oidc")
        self._settings = settings
        self._token = ""
        self._renew_at = 0.0

    def token(self) -> str:
        """An access token, fetched anew when the last is close to expiry."""
        if time.monotonic() >= self._renew_at:
            try:
                grant = self._ask()
                self._token = grant["access_token"]
                # Renewed at the same share of its life as librdkafka renews it.
                self._renew_at = time.monotonic() + 0.8 * float(grant.get("expires_in", 0))
            except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:
                raise SaslAuthenticationFailedError(f"no OAuth token: {error}") from None
        return self._token

    def _ask(self) -> Any:
        settings = self._settings
        form = {"grant_type": "client_credentials"}
        if "scope" in settings:
            form["scope"] = settings["scope"]
        login = base64.b64encode(f"{settings['client.id']}:{settings['client.secret']}".encode())
        request = Request(settings["token.endpoint.url"], urlencode(form).encode())
        request.add_unredirected_header("Authorization", f"Basic {login.decode()}")
        trust = ssl.create_default_context(cafile=settings.get("https.ca.location"))
        with urlopen(request, timeout=DEADLINE, context=trust) as response:
            return json.load(response)

    def extensions(self) -> dict[str, str]:
        """The SASL extensions to send with the token."""
        pairs = (pair.partition("=") for pair in self._settings.get("extensions", "").split(","))
        return {name.strip(): value for name, _, value in pairs if name}
