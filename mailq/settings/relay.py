"""The settings of one relay. A named relay has the same keys, with its name after `MAIL_`."""

from __future__ import annotations

import ipaddress
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, model_validator

from mailq.settings.types import Domain, Paths, Rate, Seconds, Selectors, WebhookSecret, Word, is_blank

API_DRIVERS = ("ses", "mailgun", "postmark", "sendgrid", "resend")
DRIVERS = ("smtp", "sendmail", "log", *API_DRIVERS)
IMPLICIT_TLS_PORTS = (465, 2465)

_HOST = re.compile(r"[\w.-]+|[0-9a-fA-F:]*:[0-9a-fA-F:.]*:[0-9a-fA-F:.]*")
_URL = re.compile(r"(https?)://(\[[0-9a-f:]+\]|[\w.-]+)(:[0-9]{1,5})?(/[!-~]*)?", re.IGNORECASE | re.ASCII)
_SMTP_HOSTS = {
    "ses": r"email-smtp(-fips)?\.[a-z0-9-]+\.amazonaws\.com",
    "mailgun": r"smtp(\.eu)?\.mailgun\.org",
    "postmark": r"smtp(-broadcasts)?\.postmarkapp\.com",
    "sendgrid": r"smtp(\.eu)?\.sendgrid\.net",
    "resend": r"smtp\.resend\.com",
}


def _check_driver(name: str | None) -> str | None:
    """`module:Class` is imported only by a process that sends."""
    if name is None or ":" in name:
        return name
    if name.lower() not in DRIVERS:
        from importlib.metadata import entry_points

        if name.lower() not in (installed := [point.name.lower() for point in entry_points(group="mailq.drivers")]):
            raise ValueError(f"must be one of {', '.join([*DRIVERS, *installed])}, or a class as module:Class")
    return name.lower()


class RelaySettings(BaseModel):
    model_config = ConfigDict(extra="ignore", frozen=True, hide_input_in_errors=True, defer_build=True)

    mail_driver: Annotated[str | None, AfterValidator(_check_driver)] = None
    mail_host: str | None = None
    mail_port: Annotated[int, Field(ge=1, le=65535)] = 587
    mail_username: str | None = None
    mail_password: SecretStr | None = None
    mail_encryption: Annotated[Literal["starttls", "ssl", "tls", "none"] | None, Word] = None
    mail_ca_file: str | None = None
    mail_ehlo_name: Annotated[str, Field(pattern=r"^[!-~]+$")] | None = None
    mail_timeout: Seconds = 60
    mail_connections: Annotated[int, Field(ge=1, le=500)] = 4
    mail_sendmail_path: str | None = None
    mail_rate: Rate = ()

    mail_api_key: SecretStr | None = None
    mail_api_url: str | None = None
    mail_api_batch: Annotated[int, Field(ge=1, le=500)] = 1
    mail_api_domain: Domain | None = None  # Mailgun
    mail_api_stream: str | None = None  # Postmark
    mail_api_configuration_set: str | None = None  # SES
    mail_region: Annotated[str | None, Word] = None
    mail_webhook_secret: WebhookSecret | None = None

    mail_oauth_token_url: str | None = None
    mail_oauth_client_id: str | None = None
    mail_oauth_client_secret: SecretStr | None = None
    mail_oauth_scope: str | None = None
    mail_oauth_refresh_token: SecretStr | None = None
    mail_oauth_callback: Callable[[], Any] | None = Field(default=None, repr=False)

    mail_dkim_domain: Domain | None = None
    mail_dkim_selector: Selectors = ()
    mail_dkim_key_file: Paths = ()

    home: Path = Field(default_factory=Path.cwd)  # not a key: where the paths of keys and stores start

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, values: dict[str, Any]) -> dict[str, Any]:
        kept = {key: value for key, value in values.items() if not is_blank(value)}
        for key, value in kept.items():
            if isinstance(value, os.PathLike) and key.startswith(("mail", "queue_")):
                kept[key] = os.fspath(value)
            elif isinstance(value, (str, SecretStr)):
                text = value if isinstance(value, str) else value.get_secret_value()
                # A password may end in a space, but a line end comes from the file that it was kept in.
                kept[key] = text.strip("\r\n" if key == "mail_password" else None)
        return kept

    @model_validator(mode="after")
    def _check_relay(self) -> Self:
        self._check_dkim()
        if self.driver == "smtp":
            self._check_smtp()
            self._check_oauth()
        elif self.driver not in ("sendmail", "log"):
            self._check_api()
        return self

    def _check_api(self) -> None:
        if self.mail_api_url and not _is_safe_url(self.mail_api_url):
            raise ValueError("MAIL_API_URL must be an https:// URL, such as https://api.eu.mailgun.net")
        if self.driver not in API_DRIVERS:
            return self._check_token_url() if self.mail_oauth_token_url else None
        if self.mail_api_key and not re.fullmatch("[!-~]+", self.mail_api_key.get_secret_value()):
            raise ValueError("MAIL_API_KEY holds a space or a character that no key has; copy the key again")
        if self.driver == "ses" and not re.fullmatch(r"[a-z]+(-[a-z]+)+-\d+", self.mail_region or "us-east-1"):
            raise ValueError("MAIL_REGION must be an AWS region, such as eu-west-1")
        if self.driver in ("mailgun", "sendgrid") and self.mail_region not in (None, "us", "eu"):
            raise ValueError(f"MAIL_REGION must be us or eu for {self.driver}")
        if self.mail_ca_file:
            _check_authority(self.home / self.mail_ca_file)

    def _check_smtp(self) -> None:
        if not _HOST.fullmatch(self.host):
            raise ValueError("MAIL_HOST must be a bare host name, like smtp.example.com; the port goes in MAIL_PORT")
        if self.mail_password and not self.mail_username:
            raise ValueError("MAIL_PASSWORD is set, so MAIL_USERNAME must be too")
        if self.mail_username and self.encryption == "none" and not _is_loopback(self.host):
            secret = "the OAuth token" if self.uses_oauth else "MAIL_PASSWORD"
            raise ValueError(f"MAIL_ENCRYPTION=none would send {secret} in clear; set starttls or ssl")
        if self.mail_ca_file:
            _check_authority(self.home / self.mail_ca_file)

    def _check_oauth(self) -> None:
        credentials = self.mail_oauth_client_secret or self.mail_oauth_refresh_token
        if not self.uses_oauth:
            if credentials or self.mail_oauth_client_id:
                raise ValueError("OAuth needs MAIL_OAUTH_TOKEN_URL, the provider's token endpoint")
            return
        if not self.mail_username:
            raise ValueError("OAuth needs MAIL_USERNAME, the address of the mailbox")
        if self.mail_password:
            raise ValueError("both MAIL_PASSWORD and OAuth are set; remove one")
        if self.mail_oauth_callback:
            return
        self._check_token_url()
        if not self.mail_oauth_client_id:
            raise ValueError("OAuth needs MAIL_OAUTH_CLIENT_ID")
        if not credentials:
            raise ValueError("OAuth needs MAIL_OAUTH_CLIENT_SECRET, MAIL_OAUTH_REFRESH_TOKEN or both")

    def _check_token_url(self) -> None:
        if not _is_safe_url(self.mail_oauth_token_url or ""):
            raise ValueError("MAIL_OAUTH_TOKEN_URL must be an https:// URL")

    def _check_dkim(self) -> None:
        missing = [key.upper() for key in DKIM_KEYS if not getattr(self, key)]
        if 0 < len(missing) < len(DKIM_KEYS):
            raise ValueError(f"DKIM also needs {' and '.join(missing)}; `mailq dkim keygen` makes a key")
        if not len(set(self.mail_dkim_selector)) == len(self.mail_dkim_selector) == len(self.mail_dkim_key_file):
            raise ValueError("give each file in MAIL_DKIM_KEY_FILE a selector of its own in MAIL_DKIM_SELECTOR")

    @property
    def driver(self) -> str:
        return self.mail_driver or ("smtp" if self.mail_host else "sendmail")

    @property
    def provider(self) -> str | None:
        """Which of `API_DRIVERS` this relay is at, whether by its API or by its SMTP host."""
        if self.driver != "smtp":
            return self.driver if self.driver in API_DRIVERS else None
        return next((name for name, host in _SMTP_HOSTS.items() if re.fullmatch(host, self.host.lower())), None)

    @property
    def host(self) -> str:
        return (self.mail_host or "localhost").strip("[]")

    @property
    def encryption(self) -> Literal["starttls", "ssl", "none"]:
        if self.mail_encryption is not None and self.mail_encryption != "tls":
            return self.mail_encryption
        if self.mail_port in IMPLICIT_TLS_PORTS:
            return "ssl"
        return "none" if self.mail_encryption is None and _is_loopback(self.host) else "starttls"

    @property
    def sendmail_path(self) -> str | None:
        path = self.mail_sendmail_path
        return str(self.home / path) if path and os.sep in path else path

    @property
    def uses_oauth(self) -> bool:
        return bool(self.mail_oauth_token_url or self.mail_oauth_callback)


RELAY_KEYS = tuple(name for name in RelaySettings.model_fields if name.startswith("mail_"))
DKIM_KEYS = tuple(key for key in RELAY_KEYS if key.startswith("mail_dkim_"))


def _check_authority(path: Path) -> None:
    import ssl

    if not path.is_file():
        raise ValueError(f"MAIL_CA_FILE: there is no file {path}")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except OSError:
        raise ValueError(f"MAIL_CA_FILE: {path} can't be read as PEM certificates") from None


def _is_safe_url(text: str) -> bool:
    """Whether a secret may be sent there: by TLS, or to this machine."""
    url = _URL.fullmatch(text)
    return url is not None and (url[1].lower() == "https" or _is_loopback(url[2].strip("[]")))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".") == "localhost"
