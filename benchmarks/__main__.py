"""python -m benchmarks [NAME...]. Run it on an idle machine. Only `million` and `viewer` are left out by default."""

import sys

from . import churn, cpu, quota, size, slots, startup, storage, viewer

BENCHMARKS = {
    "cpu": cpu.main,
    "commands": cpu.commands,
    "slots": slots.use,
    "scaling": slots.scaling,
    "quota": quota.main,
    "size": size.main,
    "upload": storage.upload,
    "disk": storage.disk,
    "larger-than-redis": storage.larger_than_redis,
    "churn": churn.main,
    "startup": startup.main,
    "million": size.million,
    "viewer": viewer.main,
}

for name in sys.argv[1:] or [name for name in BENCHMARKS if name not in ("million", "viewer")]:
    if name not in BENCHMARKS:
        sys.exit(f"There is no benchmark {name!r}. Choose from {', '.join(BENCHMARKS)}.")
    BENCHMARKS[name]()
