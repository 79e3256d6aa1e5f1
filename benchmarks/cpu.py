"""CPU for one judged case: the difference between a larger and a smaller run, so that start-up cancels out."""

from statistics import median

from tests.support.servers import ROOT

from .rig import compare_command, cpu_seconds, judge_flags, measure, peer_command, rig, show, write_pairs

SLOTS = 32
ROUNDS = 5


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

        def ag2(mode):
            return lambda paths: peer_command(*paths, mode, provider.url, SLOTS)

        cost(ours, 100)  # The worker's first call imports and connects.
        contestants = {
            "pairwise-workers": (ours, 200, 4200),
            "`ag2.eval` with its own judge": (ag2("own"), 20, 140),
            "The same with a shared HTTP client": (ag2("shared"), 50, 850),
            "Inspect AI": (inspect, 50, 350),
        }
        # In turns, since a shared machine's speed drifts.
        rounds = [{name: per_case(*sizes) for name, sizes in contestants.items()} for _ in range(ROUNDS)]
    rows = []
    for name in contestants:
        totals = [sum(costs[name]) if name == "pairwise-workers" else costs[name][0] for costs in rounds]
        ratios = sorted(total / sum(costs["pairwise-workers"]) for total, costs in zip(totals, rounds, strict=True))
        rows.append((name, f"{median(totals):.1f}", f"{median(ratios):.1f}", f"{ratios[0]:.1f} to {ratios[-1]:.1f}"))
    show(f"CPU per judged case, median of {ROUNDS} rounds", ("", "ms", "Times ours", "Range"), rows)
    parts = (median(part) for part in zip(*(costs["pairwise-workers"] for costs in rounds), strict=True))
    print("\nOurs: controller {:.2f} ms, worker {:.2f} ms, Redis {:.2f} ms.".format(*parts))


def commands():
    """Every command that Redis counts, also those inside scripts and Celery's own. A free case is the baseline."""
    with rig(workers=1, slots=SLOTS, delay=0.02) as (fleet, provider):
        seeds, client, rows = iter(range(100)), fleet.server.client, []

        def counted(count, flags):
            client.config_resetstat()
            measure(
                compare_command(write_pairs(fleet.folder, count, seed=next(seeds)), *flags), fleet.folder, fleet.env
            )
            return {name.removeprefix("cmdstat_"): used["calls"] for name, used in client.info("commandstats").items()}

        for name, flags in (("Judged", judge_flags(provider)), ("`shorter`", ["--comparator", "shorter"])):
            less, more = counted(200, flags), counted(4200, flags)
            scripts, total = more["evalsha"] - less["evalsha"], sum(more.values()) - sum(less.values())
            rows.append((name, f"{total / 4000:.1f}", f"{scripts / 4000:.1f}"))
    show("Redis commands for a case", ("Case", "Commands", "Of them scripts"), rows)
