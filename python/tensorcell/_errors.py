"""The exceptions."""

from collections.abc import Sequence


class Error(Exception):
    """Bad input, a bad file, or a model that cannot run. The object that raised it still works."""


class PluginError(Error):
    """A plugin cannot be loaded, failed, or broke a rule or a limit."""

    log: Sequence[str] = ()
    """What the plugin had logged by then."""
