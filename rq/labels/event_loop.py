"""Await what a user's async function returns, always on the same event loop, as verl and TRL do.

Its locks, semaphores and HTTP clients are bound to the loop that first used them.
"""

import asyncio
import atexit
import threading
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

_ONE_AT_A_TIME = threading.Lock()


def awaited(result: Awaitable[Any]) -> Any:
    with _ONE_AT_A_TIME:
        if not _is_in_a_loop():
            return _loop().run_until_complete(result)  # In the main thread, where the function may set an alarm
        with ThreadPoolExecutor(1) as thread:  # As in a notebook. A thread can run only one loop
            return thread.submit(_loop().run_until_complete, result).result()


def _is_in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    atexit.register(loop.close)
    return loop
