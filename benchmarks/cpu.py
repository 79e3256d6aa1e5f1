"""CPU for one judged case: the difference between a larger and a smaller run, so that start-up cancels out."""

from tests.support.servers import ROOT

from .rig import compare_command, cpu_seconds, judge_flags, measure, peer_command, rig, show, write_pairs

SLOTS = 32


def main():
    with rig(workers=1, slots=SLOTS, delay=0.02) as (fleet, provider):
        seeds = iter(range(100))

        def cost(command_for, count):
            paths = write_pairs(fleet.folder, count, seed=next(seeds))
            before = [cpu_seconds(*fleet.workers), cpu_seconds(fleet.server.process)]
            provider.calls.clear()
            own = measure(command_for(paths), fleet.folder, fleet.env).cpu_seconds
            assert len(provider.answered) == 2 * count
            return own, cpu_seconds(*fleet.workers) - before[0], cpu_seconds(fleet.server.process) - before[1]

        def per_case(command_for, small, large):
            costs = zip(cost(command_for, small), cost(command_for, large), strict=True)
            return [1000 * (more - less) / (large - small) for less, more in costs]

        def ours(paths):
            return compare_command(paths, *judge_flags(provider))

        def inspect(paths):
            return peer_command(
                *paths, provider.url, SLOTS, python=ROOT / ".venv/inspect/bin/python", script="inspect_peer.py"
            )

        cost(ours, 100)  # The worker's first call imports and connects.
        controller, worker, redis = per_case(ours, 500, 6500)
        total = controller + worker + redis
        peers = {
            "`ag2.eval` with its own judge": per_case(
                lambda paths: peer_command(*paths, "own", provider.url, SLOTS), 40, 240
            ),
            "The same with a shared HTTP client": per_case(
                lambda paths: peer_command(*paths, "shared", provider.url, SLOTS), 100, 900
            ),
            "Inspect AI": per_case(inspect, 100, 700),
        }
    rows = [
        (f"pairwise-workers (controller {controller:.2f}, worker {worker:.2f}, Redis {redis:.2f})", f"{total:.2f}", "1")
    ]
    rows += [(name, f"{costs[0]:.1f}", f"{costs[0] / total:.1f}") for name, costs in peers.items()]
    show("CPU per judged case", ("", "ms", "Times ours"), rows)
