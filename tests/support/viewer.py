"""The viewer on a loopback port, in a thread of this process."""

import threading
from contextlib import contextmanager

import httpx2

from pairwise_workers import Settings
from pairwise_workers.viewer.access import Access
from pairwise_workers.viewer.server import listen, make_server
from pairwise_workers.viewer.store import Store
from tests.support.servers import wait_until


@contextmanager
def viewing(folder, *, login=None, url=None, settings=None):
    """Gives an HTTP client with no login. Its `url` is the viewer's, for a browser, and its `store` is the viewer's."""
    store = Store(folder, settings or Settings())
    server = make_server(store, Access(login=login, url=url))
    with listen("127.0.0.1", 0) as listener:
        own = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            wait_until(lambda: server.started, what="the viewer")
            with httpx2.Client(base_url=own, trust_env=False, timeout=60, verify=False) as client:
                client.url, client.store = own, store
                yield client
        finally:
            server.should_exit = server.force_exit = True
            thread.join()
