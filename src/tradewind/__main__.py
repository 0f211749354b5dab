import gc
import sys


def command() -> int:
    """The `tradewind` program."""
    # Importing and tracing make millions of objects that last. Searching them for garbage costs a tenth of the time.
    gc.set_threshold(200_000)
    from tradewind.cli import main

    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(command())
