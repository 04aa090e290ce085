"""The interface through which work that takes a while reports to whoever is watching."""


class Observer:
    """Hears of notices, questions and progress. This one, which the Python API uses, ignores them and agrees."""

    def notify(self, message: str) -> None:
        """Tell the user something that is not part of the answer."""

    def confirm(self, question: str) -> None:
        """Ask before something that can't be undone. Raises unless the answer is yes."""

    def progress(self, what: str, share_done: float) -> None:
        """Report on work whose size is known only as a share of the whole."""

    def start(self, phase: str, total: int) -> None:
        """Begin a phase that goes through this many bytes."""

    def advance(self, amount: int) -> None:
        """Count more bytes of the current phase as done."""

    def finish(self) -> None:
        """Stop showing progress, so that an answer can be printed."""


SILENT = Observer()
