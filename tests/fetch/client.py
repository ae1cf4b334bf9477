"""What runs in the process that talks to the loopback Hub. Imports nothing of artbench's until that is set up."""

import os
import time


def start(environment):
    os.environ.update(environment)
    time.sleep = lambda seconds: None  # The Hub's client has pauses of its own.


def call(home, hub_cache, function, arguments, options):
    from huggingface_hub import constants

    os.environ["ARTBENCH_HOME"], constants.HF_HUB_CACHE = str(home), str(hub_cache)
    return function(*arguments, **options)


def download(repo, name):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(repo, name, repo_type="dataset")


def fetch(address, name):
    from artbench.fetch.hub import open_hub

    return open_hub(address).fetch([name])[name].read_bytes()


def digests_by_id(task, data=None):
    from artbench.tasks.loading import load_task
    from artbench.tasks.lookup import open_task

    loaded = load_task(open_task(task, data), [32])
    return dict(zip(loaded.table.ids, loaded.digests, strict=True))


def samples_of(task):
    from artbench.tasks.lookup import open_task
    from artbench.tasks.sources import list_samples

    return list_samples(open_task(task)).samples
