"""Running jobs as processes of their own, and watching them."""

import os
import signal


def who_am_i(*_):
    return os.getpid(), signal.getsignal(signal.SIGINT)
