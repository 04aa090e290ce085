"""Find a text: at once on the page, and in all other rollouts in the background. Shows as the match counter."""

import asyncio
from collections.abc import Callable
from functools import partial

from textual.widgets import Static

from rq.api.browser import Browser, Matches, Move
from rq.core.errors import Error
from rq.core.wording import plural
from rq.viewer.pane import RolloutPane

_SECONDS_BETWEEN_COUNTS = 0.3


class Finder(Static):
    def __init__(
        self, browser: Browser, page: RolloutPane, move: Callable[[Move], None], fail: Callable[[Error], None]
    ) -> None:
        super().__init__(id="counter")
        self._browser, self._page, self._move, self._fail = browser, page, move, fail
        self._matches: Matches | None = None  # None while the search runs
        self._found_so_far = 0
        self._moves_when_done = False

    def start(self, text: str) -> None:
        self._page.wanted, self._page.match = text, 0
        self._page.lay_out(follow_match=True)
        self._matches, self._found_so_far, self._moves_when_done = None, 0, not self._page.match_count
        self.show_count()
        self.run_worker(self._search(text), group="find", exclusive=True)

    def stay_here(self) -> None:
        """Note that the reader has moved, so that a search which ends later doesn't take them elsewhere."""
        self._moves_when_done = False

    def next_match(self) -> None:
        page, self._moves_when_done = self._page, False
        if page.match + 1 < page.match_count:
            page.match += 1
        elif page.wanted and self._matches is None:
            self._moves_when_done = True
        elif page.wanted and self._matches is not None:
            page.match = 0
            self._move(partial(self._browser.next_match, self._matches))
        page.lay_out(follow_match=True)
        self.show_count()

    def show_count(self) -> None:
        page = self._page
        here = f"{page.match + 1}/{page.match_count} here" if page.match_count else "none here"
        everywhere = f"in {plural(self._found_so_far, 'rollout')}{' so far…' if self._matches is None else ''}"
        self.update(f"{here} · {everywhere}" if page.wanted else "")

    async def _search(self, text: str) -> None:
        def keep_going(count: int) -> bool:
            is_wanted = self.is_running and self._page.wanted == text
            if is_wanted:
                self._found_so_far = count
            return is_wanted

        ticker = self.set_interval(_SECONDS_BETWEEN_COUNTS, self.show_count)
        try:
            matches = await asyncio.to_thread(self._browser.matches, text, keep_going)
        except Error as error:
            self._fail(error)
            return
        finally:
            ticker.stop()
        if self._page.wanted == text:
            self._matches = matches
            self.show_count()
            if self._moves_when_done:
                self.next_match()
