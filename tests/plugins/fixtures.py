import re
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from artbench.base.digests import content_digest
from artbench.regimes import REGIMES
from support import COLOURS, write_class_folders

COMMIT = "c0ffee" * 6 + "1234"


class Files(SimpleHTTPRequestHandler):
    """Serves a folder, and its subfolders as the Hub serves repositories."""

    def translate_path(self, path):
        return super().translate_path(re.sub(r"/resolve/\w+", "", path))

    def end_headers(self):
        self.send_header("X-Repo-Commit", self.server.commit)
        self.send_header("ETag", content_digest((self.server.commit + self.translate_path(self.path)).encode()))
        self.send_header("X-Error-Code", "EntryNotFound")  # the client reads this only with an error
        super().end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def file_server(tmp_path, monkeypatch):
    """A Hub and file host on loopback that serves `file_server.root`, with empty caches for both clients."""
    from huggingface_hub import constants

    root = tmp_path / "served"
    root.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=root)) as file_server:
        file_server.root, file_server.url, file_server.commit = (
            root,
            f"http://127.0.0.1:{file_server.server_port}",
            COMMIT,
        )
        monkeypatch.setattr(constants, "ENDPOINT", file_server.url)
        template = file_server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
        threading.Thread(target=file_server.serve_forever, args=[0.01], daemon=True).start()
        yield file_server
        file_server.shutdown()


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder for installed packages, in this process and in its children."""
    folder = tmp_path / "site"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder))
    yield folder
    for file in folder.glob("*.py"):
        sys.modules.pop(file.stem, None)


@pytest.fixture
def run_briefly(tmp_path):
    """`artbench.run` for one step on two images."""
    import artbench

    task = write_class_folders(tmp_path / "few", per_class=10, colours=dict(list(COLOURS.items())[:2]))

    def run(model, regime, **options):
        epochs = {"max_epochs": 1, "set": {"min_epoch_steps": 0}} if REGIMES[regime].uses_optimizer else {}
        fraction = 0.1 if REGIMES[regime].uses_labels else 1
        return artbench.run(task, model, regime, fraction=fraction, fold=0, device="cpu", **epochs, **options)

    return run
