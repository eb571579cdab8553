"""Times the product beside its peers, in turns, so that noise falls on all alike."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Race:
    """`goal` is the least that the fastest peer's time over ours should be."""

    title: str
    goal: float
    ours: Callable
    peers: dict[str, Callable]
    # Raises unless the product's answer is right.
    check: Callable
    rounds: int = 7
    # A slow peer does this share of the work, and its time is scaled up.
    peer_share: float = 1.0


def clock(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def run(race):
    first = clock(race.ours)
    race.check(race.ours())
    runners = {None: race.ours} | race.peers
    best = {name: clock(work) for name, work in runners.items()}
    for _ in range(race.rounds):
        for name, work in runners.items():
            # A repeat runs with warm caches, and after the last runner's threads have gone idle.
            repeats = max(1, min(10, int(0.1 / best[name])))
            best[name] = min(best[name], *(clock(work) for _ in range(repeats)))
    ours = best.pop(None)
    peer = min(best, key=best.get)
    ratio = best[peer] / race.peer_share / ours
    print(
        f"| {race.title} | {ours * 1e3:.3g} | {first * 1e3:.3g} | {peer} "
        f"| {best[peer] / race.peer_share * 1e3:.4g} | {ratio:.3g} | {race.goal:.3g} "
        f"| {'met' if ratio >= race.goal else 'MISSED'} |",
        flush=True,
    )


HEADER = """\
| Work | mpdfit, ms | First call, ms | Fastest peer | Peer, ms | Peer / mpdfit | Goal | |
|---|---|---|---|---|---|---|---|"""
