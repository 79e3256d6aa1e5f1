import logging
import sys

import pytest

from pairwise_workers.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs `pairwise` in `tmp_path`, checks its exit status, and returns its stdout.

    It runs in this process, since starting a new one takes several times as long as these small runs do.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    loggers = {logger: logger.level for logger in (logging.getLogger(), logging.getLogger("pairwise_workers"))}

    def run(line, *, exits=0):
        monkeypatch.setattr(sys, "argv", ["pairwise", *line.split()])
        handlers = logging.root.handlers.copy()
        with pytest.raises(SystemExit) as ending:
            main()
        logging.root.handlers = handlers
        printed = capfd.readouterr()
        assert ending.value.code == exits, printed.err
        return printed.out

    yield run
    for logger, level in loggers.items():
        logger.setLevel(level)
