"""A flag that the solver reads at every step, set by a deadline or by request."""

import threading
import time

import numpy as np

from kernevo.svm.native.smo import DEADLINE, STOPPED


class Stop:
    """Use it in a `with` block if it has a deadline, which is a time on `time.monotonic`'s clock."""

    def __init__(self, deadline: float | None = None) -> None:
        self.flag = np.zeros(1, np.int32)
        self.deadline = deadline
        self._timer: threading.Timer | None = None

    def __enter__(self) -> "Stop":
        if self.deadline is not None:
            wait = min(self.deadline - time.monotonic(), threading.TIMEOUT_MAX)
            if wait <= 0:
                self.flag[0] = DEADLINE
            else:
                self._timer = threading.Timer(wait, self.flag.fill, [DEADLINE])
                self._timer.daemon = True
                self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._timer:
            self._timer.cancel()

    def request(self) -> None:
        self.flag[0] = STOPPED

    @property
    def is_set(self) -> bool:
        return bool(self.flag[0])
