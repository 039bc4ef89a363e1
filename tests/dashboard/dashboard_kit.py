"""The hostile shop, served, and ways to visit it."""

import html
import re
import sys
from pathlib import Path

import pytest
import requests
from shop import HOSTILE, Shop

sys.path.append(str(Path(__file__).parent.parent / "server"))
from server_kit import judge_at as judge_at
from server_kit import ruling as ruling
from server_kit import serve_command as serve_command
from server_kit import serving


def served_shop(tmp_path_factory):
    """For a module's fixture. The server has the `shop`."""
    shop = Shop(tmp_path_factory.mktemp("shop"), HOSTILE)
    with serving(shop.root) as served:
        served.shop = shop
        yield served


class Visitor(requests.Session):
    """Keeps cookies, as a browser does."""

    def __init__(self, url):
        super().__init__()
        self.url, self.trust_env = url, False

    def request(self, method, url, **options):
        return super().request(method, url if "://" in url else self.url + url, timeout=60, **options)

    def sign_in(self, key):
        assert self.post("/sign-in", data={"key": key}).ok
        return self

    def page(self, address, **query):
        reply = self.get(address, params=query)
        if reply.status_code != 200 or reply.history:
            pytest.fail(f"{address}: {reply.status_code} at {reply.url}: {text_in(reply.text)}")
        return reply.text


def text_in(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page.partition("<main")[2].partition(">")[2])).split())


def listed(page):
    """The state and the name of each line of a page's lists."""
    found = re.findall(r'data-state="([^"]*)".*?<b class="clip" title="([^"]*)"', page, re.DOTALL)
    return [(state, html.unescape(name)) for state, name in found]


def link(page, relation):
    found = re.search(f'rel="{relation}" href="([^"]*)"', page)
    return found and html.unescape(found[1])
