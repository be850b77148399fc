"""Settings: from `configure()`, then the environment, then `.env`."""

from mailq.settings.load import load_settings
from mailq.settings.model import Settings

__all__ = ["Settings", "load_settings"]
