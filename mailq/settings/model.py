"""Every setting, its default, and what follows from them together."""

from __future__ import annotations

import ipaddress
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, InitSettingsSource, PydanticBaseSettingsSource, SettingsConfigDict

from mailq.settings.types import Count, FileMode, Names, Seconds, Size, Wait, Waits, Word

DEFAULT_URL = "sqlite:///mailq.sqlite3"
IMPLICIT_TLS_PORTS = (465, 2465)

_QUEUE_DRIVERS = {"redis": "redis", "rediss": "redis", "file": "file"}
_HOST = re.compile(r"[\w.-]+|[0-9a-fA-F:]*:[0-9a-fA-F:.]*:[0-9a-fA-F:.]*")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        extra="ignore", frozen=True, env_ignore_empty=True, hide_input_in_errors=True, validate_default=False
    )

    queue_driver: Annotated[Literal["database", "file", "redis"] | None, Word] = None
    queue_url: SecretStr | None = None
    queue_default_max_attempts: Count = 3
    queue_backoff: Waits = (30, 600, 3600)
    queue_timeout: Seconds = 300
    queue_lease: Annotated[Seconds, Field(ge=0.1)] = 30
    queue_concurrency: Count = 4
    queue_keep_days: Wait = 30
    queue_file_mode: FileMode = 0o600
    queue_app: Names = ()
    queue_alert_to: str | None = None
    queue_alert_webhook: SecretStr | None = None

    mail_driver: Annotated[Literal["smtp", "sendmail", "log"] | None, Word] = None
    mail_from_address: str | None = None
    mail_from_name: str | None = None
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
    mail_backoff: Waits = (300, 14400)
    mail_max_size: Size = 50 << 20
    mail_templates: str = "templates"

    mailq_dashboard_password: SecretStr | None = None

    # Not keys: where the keys were found. `load_settings` always passes both.
    home: Path = Field(default_factory=Path.cwd)
    env_file: Path | None = None

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # The library's own .env source expands ${...} inside passwords, so the file's values are handed in.
        return init_settings, env_settings, InitSettingsSource(settings_cls, init_settings().get("beneath", {}))

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, values: dict[str, Any]) -> dict[str, Any]:
        kept = {key: value for key, value in values.items() if not is_blank(value)}
        for key, value in kept.items():
            if isinstance(value, os.PathLike) and key in KEYS:
                kept[key] = os.fspath(value)
            elif isinstance(value, str) and key != "mail_password":
                kept[key] = value.strip()
        return kept

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.queue_driver == "redis" and not self.queue_url:
            raise ValueError("QUEUE_DRIVER=redis needs QUEUE_URL, such as redis://localhost:6379/0")
        implied = _QUEUE_DRIVERS.get(self.store_url.partition(":")[0].lower(), "database")
        if self.queue_driver not in (None, implied):
            raise ValueError(f"QUEUE_DRIVER is {self.queue_driver}, but QUEUE_URL is for {implied}; remove one")
        if self.driver != "smtp":
            return self
        if not _HOST.fullmatch(self.host):
            raise ValueError("MAIL_HOST must be a bare host name, like smtp.example.com; the port goes in MAIL_PORT")
        if self.mail_password and not self.mail_username:
            raise ValueError("MAIL_PASSWORD is set, so MAIL_USERNAME must be too")
        if self.mail_username and self.encryption == "none" and not _is_loopback(self.host):
            raise ValueError("MAIL_ENCRYPTION=none would send MAIL_PASSWORD in clear; set starttls or ssl")
        if self.mail_ca_file and not (self.home / self.mail_ca_file).is_file():
            raise ValueError(f"MAIL_CA_FILE: there is no file {self.home / self.mail_ca_file}")
        return self

    @property
    def store_url(self) -> str:
        if self.queue_url:
            return self.queue_url.get_secret_value()
        return "file://storage/queue" if self.queue_driver == "file" else DEFAULT_URL

    @property
    def driver(self) -> str:
        return self.mail_driver or ("smtp" if self.mail_host else "sendmail")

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


KEYS = tuple(name for name in Settings.model_fields if name.startswith(("queue_", "mail")))


def is_blank(value: object) -> bool:
    """Other toolkits write `null` for "not set"."""
    return value is None or (isinstance(value, str) and value.strip().lower() in ("", "null"))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".") == "localhost"
