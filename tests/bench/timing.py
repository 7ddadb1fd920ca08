import statistics
import time


def median_seconds(work, rounds, pause=0):
    def once():
        if pause:
            time.sleep(pause)
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(rounds))


def against(ours, theirs, unit="µs", digits=0):
    return f"{ours:.{digits}f} against {theirs:.{digits}f} {unit}: {ours / theirs:.2f}×"


def at_most(ratio, ours, theirs, *form):
    """The figure, and its target."""
    return against(ours, theirs, *form), f"{ratio}×{': missed' if ours / theirs > ratio else ''}"
