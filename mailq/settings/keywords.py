"""The keywords of `configure()`, for type checkers. None unsets a setting."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, Literal, TypedDict

from pydantic import SecretStr

Secret = str | SecretStr
Strings = str | Sequence[str]
FilePath = str | os.PathLike[str]
Waits = float | str | Sequence[float]


class SettingsKeywords(TypedDict, total=False):
    mail_api_batch: int | None
    mail_api_configuration_set: str | None
    mail_api_domain: str | None
    mail_api_key: Secret | None
    mail_api_stream: str | None
    mail_api_url: str | None
    mail_backoff: Waits | None
    mail_ca_file: FilePath | None
    mail_connections: int | None
    mail_dkim_domain: str | None
    mail_dkim_key_file: FilePath | Sequence[FilePath] | None
    mail_dkim_selector: Strings | None
    mail_driver: str | None
    mail_ehlo_name: str | None
    mail_encryption: Literal["starttls", "ssl", "tls", "none"] | None
    mail_from_address: str | None
    mail_from_name: str | None
    mail_host: str | None
    mail_keep_content: float | str | timedelta | None
    mail_max_size: int | str | None
    mail_oauth_callback: Callable[[], Any] | None
    mail_oauth_client_id: str | None
    mail_oauth_client_secret: Secret | None
    mail_oauth_refresh_token: Secret | None
    mail_oauth_scope: str | None
    mail_oauth_token_url: str | None
    mail_password: Secret | None
    mail_port: int | None
    mail_rate: Strings | None
    mail_redirect_to: Strings | None
    mail_region: str | None
    mail_relay_lookup: Callable[[str], Any] | None
    mail_relays: Strings | None
    mail_sendmail_path: FilePath | None
    mail_templates: FilePath | None
    mail_timeout: float | None
    mail_translations: FilePath | None
    mail_username: str | None
    mail_webhook_secret: Secret | None
    mailq_dashboard_password: Secret | None
    mailq_public_url: str | None
    mailq_secret_key: Strings | None
    queue_alert_to: str | None
    queue_alert_webhook: Secret | None
    queue_app: Strings | None
    queue_backoff: Waits | None
    queue_concurrency: int | None
    queue_default_max_attempts: int | None
    queue_driver: Literal["database", "file", "redis"] | None
    queue_file_mode: int | str | None
    queue_intake: Secret | None
    queue_keep_days: float | None
    queue_lease: float | None
    queue_timeout: float | None
    queue_url: Secret | None
