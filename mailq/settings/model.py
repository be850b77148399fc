"""Every setting, its default, and what follows from them together."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from mailq.settings.relay import RelaySettings
from mailq.settings.types import (
    Addresses,
    Count,
    FileMode,
    Names,
    OwnSecret,
    Period,
    PublicUrl,
    RelayNames,
    Seconds,
    SecretKeys,
    Size,
    Wait,
    Waits,
    Word,
)

DEFAULT_URL = "sqlite:///mailq.sqlite3"

_QUEUE_DRIVERS = {**dict.fromkeys(("redis", "rediss", "valkey", "valkeys", "unix"), "redis"), "file": "file"}


class Settings(BaseSettings, RelaySettings):
    """With those of the plain relay, which it inherits."""

    model_config = SettingsConfigDict(
        extra="ignore",
        frozen=True,
        hide_input_in_errors=True,
        validate_default=False,
        defer_build=False,
    )

    queue_driver: Annotated[Literal["database", "file", "redis"] | None, Word] = None
    queue_url: SecretStr | None = None
    queue_intake: SecretStr | None = None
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

    mail_from_address: str | None = None
    mail_from_name: str | None = None
    mail_backoff: Waits = (300, 14400)
    mail_max_size: Size = 50 << 20
    mail_templates: str = "templates"
    mail_translations: str = "locale"
    mail_keep_content: Period = 0  # seconds
    mail_redirect_to: Addresses = ()
    mail_relays: RelayNames = ()
    mail_relay_lookup: Callable[[str], Any] | None = Field(default=None, repr=False)

    mailq_public_url: PublicUrl | None = None
    mailq_secret_key: SecretKeys = ()  # the newest first
    mailq_dashboard_password: OwnSecret | None = None

    # Not keys. `load_settings` always passes them.
    env_file: Path | None = None
    app_folder: Path = Field(default_factory=Path.cwd)  # where the code and the templates are
    warnings: tuple[str, ...] = ()  # such as about keys that look like ours
    relay_keys: dict[str, Any] = Field(default_factory=dict, repr=False)  # mail_backup_host...

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # The library's own two would drop the keys of named relays, and expand ${...} inside passwords.
        return init_settings, *init_settings().get("sources", ())

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.queue_driver == "redis" and not self.queue_url:
            raise ValueError("QUEUE_DRIVER=redis needs QUEUE_URL, such as redis://localhost:6379/0")
        implied = _QUEUE_DRIVERS.get(self.store_url.partition(":")[0].partition("+")[0].lower(), "database")
        if self.queue_driver not in (None, implied):
            raise ValueError(f"QUEUE_DRIVER is {self.queue_driver}, but QUEUE_URL is for {implied}; remove one")
        return self

    @property
    def store_url(self) -> str:
        if self.queue_url:
            return self.queue_url.get_secret_value()
        return "file://storage/queue" if self.queue_driver == "file" else DEFAULT_URL

    @property
    def keep_jobs_s(self) -> float:
        """A record is not pruned while its content is to be kept."""
        return max(self.queue_keep_days * 86400, self.mail_keep_content)

    @property
    def templates_folder(self) -> Path:
        return self.app_folder / Path(self.mail_templates).expanduser()

    @property
    def translations_folder(self) -> Path:
        return self.app_folder / Path(self.mail_translations).expanduser()


KEYS = tuple(name for name in Settings.model_fields if name.startswith(("queue_", "mail")))
CODE_ONLY = ("mail_oauth_callback", "mail_relay_lookup")  # functions, so only `configure()` can set them
