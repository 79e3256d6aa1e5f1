"""The viewer on a loopback port, in a thread of this process."""

import re
import threading
from contextlib import contextmanager
from html import unescape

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


def plain(html):
    """The text of some HTML, with its white space squeezed."""
    return " ".join(unescape(re.sub(r"<(script|style)>.*?</\1>|<[^>]*>", "", html, flags=re.S)).split())


class Page:
    """What a reader without scripts sees at an address."""

    def __init__(self, viewer, path, status=200, **parameters):
        self._viewer, response = viewer, viewer.get(path, params=parameters or None, follow_redirects=True)
        self.html, self.path, self.text = response.text, response.url.path, plain(response.text)
        assert response.status_code == status, self.text

    def texts(self, pattern):
        return list(map(plain, re.findall(pattern, self.html, re.S)))

    @property
    def ids(self):
        return self.texts(r'<span class="id">(.*?)</span>')

    @property
    def count(self):
        return self.texts(r'<p id="count".*?</p>')[0]

    @property
    def runs(self):
        """The text of each row, by the run's name."""
        rows = re.findall(r'<li class="run">.*?</li>', self.html, re.S)
        return {plain(re.search("<a .*?</a>", row)[0]): plain(row) for row in rows}

    def links(self, attribute):
        return list(map(unescape, re.findall(rf'<a [^>]*?{attribute}[^>]*? href="([^"]*)"', self.html)))

    def follow(self, rel):
        """None if there is no such link."""
        return next((Page(self._viewer, href) for href in self.links(f'rel="{rel}"')), None)

    def and_later(self):
        page = self
        while page:
            yield page
            page = page.follow("next")
