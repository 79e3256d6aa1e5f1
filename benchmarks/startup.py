"""How long small things take, against importing AG2."""

import statistics
import sys
import tempfile

from tests.support.servers import PAIRWISE

from .rig import compare_command, measure, show, write_pairs


def main():
    with tempfile.TemporaryDirectory() as folder:
        commands = {
            '`python -c "import ag2.eval"`': [sys.executable, "-c", "import ag2.eval"],
            "`pairwise --help`": [*PAIRWISE, "--help"],
            "An embedded run of 10 free cases": compare_command(write_pairs(folder, 10), "--comparator", "shorter"),
        }
        rounds = [[measure(command, folder).seconds for command in commands.values()] for _ in range(7)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    rows = [(name, f"{time:.2f}", f"{time / medians[0]:.2f}") for name, time in zip(commands, medians, strict=True)]
    show("Start-up", ("", "Seconds", "Times the import"), rows)
