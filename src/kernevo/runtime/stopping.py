"""A flag that the solver reads at every step, set by a deadline or by request."""

import threading
import time

import numpy as np

# Why the flag was set. A solve ends with this status.
DEADLINE = 1
STOPPED = 2


class Stop:
    """Ends solves early, from any thread.

    A `deadline` is a time on `time.monotonic`'s clock. It takes effect only inside a `with` block.
    """

    def __init__(self, deadline: float | None = None) -> None:
        self.flag = np.zeros(1, np.int32)  # 0, or the status with which a solve is to end
        self.deadline = deadline
        self._timer: threading.Timer | None = None

    @classmethod
    def after(cls, seconds: float | None) -> "Stop":
        """A stop whose deadline is so many seconds from now, by this machine's clock."""
        return cls(None if seconds is None else time.monotonic() + seconds)

    @property
    def seconds_left(self) -> float | None:
        return None if self.deadline is None else self.deadline - time.monotonic()

    def __enter__(self) -> "Stop":
        if self.deadline is None:
            return self
        seconds_left = min(self.deadline - time.monotonic(), threading.TIMEOUT_MAX)
        if seconds_left <= 0:
            self.flag[0] = DEADLINE
        else:
            self._timer = threading.Timer(seconds_left, self.flag.fill, [DEADLINE])
            self._timer.daemon = True
            self._timer.start()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        """An error, such as Ctrl-C, also ends the work on other threads."""
        if error_type:
            self.request()
        if self._timer:
            self._timer.cancel()

    def for_a_share(self, share: float) -> "Stop":
        """A new stop whose deadline comes after this share of the time that is left."""
        if self.deadline is None:
            return self
        now = time.monotonic()
        return Stop(now + share * (self.deadline - now))

    def request(self) -> None:
        """Ends every solve that reads this flag at its next iteration."""
        self.flag[0] = STOPPED

    @property
    def is_set(self) -> bool:
        return bool(self.flag[0])
