"""Start-up of a command: the import of the user's app."""

from __future__ import annotations

from mailq.runtime.app import current, import_modules
from mailq.settings.envfile import find_app


def import_app(given: tuple[str, ...]) -> tuple[str, ...]:
    """Import these modules, or else those of QUEUE_APP. Returns their names."""
    # Before the settings are checked, since the app may complete them with configure().
    folder, configured = find_app()
    if modules := given or configured:
        import_modules(modules, folder)
        return modules
    settings = current().settings
    import_modules(settings.queue_app, settings.app_folder)
    return settings.queue_app
