"""Times dynpce and its peers on one core, and prints each pair as a ratio."""

import os
import timeit

# Before any library sizes its thread pool.
ALL_CORES = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
if ALL_CORES:
    os.sched_setaffinity(0, {min(ALL_CORES)})

import pytest  # noqa: E402

import dynpce as dp  # noqa: E402

ROWS = []


def best_time(function, rounds):
    function()
    return min(timeit.repeat(function, number=1, repeat=rounds))


@pytest.fixture
def race(benchmark):
    """race(work, ours, {peer: function}) times them all, and returns our result."""

    def run(work, ours, peers, floor=None, rounds=7, peer_rounds=3):
        with dp.threads(1):
            result = benchmark.pedantic(ours, rounds=rounds, warmup_rounds=int(rounds > 1))
            times = {name: best_time(peer, peer_rounds) for name, peer in peers.items()}
            floor_time = floor and best_time(floor, rounds)
        benchmark.extra_info.update(times)
        ROWS.append((work, benchmark.stats.stats.min, times, floor_time))
        return result

    return run


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    write("\n| Work | dynpce | Fastest peer | Ratio | Filling that memory |\n|---|---|---|---|---|")
    for work, ours, times, floor in ROWS:
        peer = min(times, key=times.get, default=None)
        versus = f"{peer} {times[peer]:.3g} s | {times[peer] / ours:.1f}" if peer else " | "
        write(f"| {work} | {ours:.3g} s | {versus} | {f'{floor:.3g} s' if floor else ''} |")
