"""What runs in the process that talks to the loopback Hub. Imports nothing of artbench's until that is set up."""

import os

QUICK_PAUSES = (0.01, 0.01)


def start(environment):
    os.environ.update(environment)
    from artbench.fetch import http

    http.RETRY_PAUSES = QUICK_PAUSES


def call(home, function, arguments, options):
    os.environ["ARTBENCH_HOME"] = str(home)
    return function(*arguments, **options)


def digests_by_id(task, data=None):
    from artbench.tasks.loading import load_task
    from artbench.tasks.lookup import open_task

    loaded = load_task(open_task(task, data), [32])
    return dict(zip(loaded.table.ids, loaded.digests, strict=True))
