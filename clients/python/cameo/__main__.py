"""Starts the `cameo` command, which is a native program inside the package."""

import os
import signal
import sys

from ._installation import COMMAND, certificate_authorities


def main() -> None:
    os.environ.setdefault("SSL_CERT_FILE", certificate_authorities())
    # Python ignores these two, and the command would inherit that.
    for number in [signal.SIGPIPE, signal.SIGXFSZ]:
        signal.signal(number, signal.SIG_DFL)
    os.execv(COMMAND, ["cameo", *sys.argv[1:]])


if __name__ == "__main__":
    main()
