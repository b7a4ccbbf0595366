"""The exceptions."""

from collections.abc import Mapping, Sequence


class Error(Exception):
    """Bad input, a bad file, or a model that cannot run. The object that raised it still works."""

    __module__ = "tensorcell"


class ArgumentError(Error):
    """One argument is wrong. Its name is kept apart from the text, so that an adapter can put in its caller's."""

    def __init__(self, before: str, argument: str = "", after: str = "") -> None:
        super().__init__(before + argument + after)
        self.before = before
        self.argument = argument
        self.after = after

    def renamed(self, names: Mapping[str, str]) -> "ArgumentError":
        return ArgumentError(self.before, names.get(self.argument, self.argument), self.after)


class OptionError(Error):
    """A plugin does not declare this option, or no option can have its value."""

    def __init__(self, message: str, option: str = "") -> None:
        super().__init__(message)
        self.option = option


class UnsupportedError(Error):
    """A model is valid, but needs an operator, or a form of one, that cannot run here."""

    __module__ = "tensorcell"


class Cancelled(Error):
    """A call was stopped through its `Cancel`."""

    __module__ = "tensorcell"


class ChannelClosed(Error):
    """A channel is closed, so it takes no item, or has none left."""

    __module__ = "tensorcell"


class TimedOut(Error, TimeoutError):
    """A channel was not ready in time. Nothing was sent or received."""

    __module__ = "tensorcell"


class PluginError(Error):
    """A plugin cannot be loaded, failed, or broke a rule or a limit."""

    __module__ = "tensorcell"

    def __init__(self, message: str, log: Sequence[str] = (), backtrace: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.log = list(log)
        """What the plugin had logged by then."""
        self.backtrace = list(backtrace)
        """Its call stack if it was stopped, innermost first."""
        if backtrace:
            self.add_note("\n  ".join(["The plugin's backtrace:", *backtrace]))


class CallError(Error, TypeError):
    """A call has the wrong form: its arguments, or the parameters of a target, do not fit."""
