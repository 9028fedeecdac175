"""Fetches the links to a package's files, from the places and with the rights that uv has."""

import json
import ssl
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import cast
from urllib.parse import urljoin

from unearth import Link, collector
from unearth.auth import MultiDomainBasicAuth
from unearth.fetchers import Fetcher, PyPIClient

from ..errors import HarnessError
from . import uv
from .sources import Location, Sources, without_logins

_SECONDS_TO_ANSWER = 30


def links_to(name: str, sources: Sources) -> Iterator[Link]:
    """A flat location also gives the links of other packages."""
    if sources.offline:
        raise HarnessError("the index cannot be reached, as uv is set to work offline")
    with _client(sources) as opened:
        client = cast(Fetcher, opened)  # unearth's own client does not type-check as one
        for location in sources.find_links:
            yield from _links_at(location, name, client)
        for location in sources.indexes:
            links = _links_at(location, name, client)
            yield from links
            own = (f"{name}-", f"{name.replace('-', '_')}-")
            has_it = (
                any(link.filename.lower().startswith(own) for link in links) if location.is_flat else links
            )
            if has_it and sources.first_index_wins:
                return


def _client(sources: Sources) -> PyPIClient:
    context = ssl.create_default_context()
    try:
        if sources.authorities:
            context.load_verify_locations(cadata=sources.authorities)
        if sources.client_certificate:
            context.load_cert_chain(sources.client_certificate)
    except OSError as error:
        raise HarnessError(f"the certificates for the index cannot be loaded: {error}") from None
    has_store = sources.authorities or sources.client_certificate
    client = PyPIClient(
        trusted_hosts=sources.trusted_hosts,
        verify=context if has_store else True,
        proxy=sources.proxy,
        timeout=_SECONDS_TO_ANSWER,
        follow_redirects=True,
    )
    # It also looks in netrc and in the keyring.
    urls = [location.url for location in (*sources.indexes, *sources.find_links)]
    client.auth = MultiDomainBasicAuth(prompting=False, index_urls=urls)
    return client


def _links_at(location: Location, name: str, client: Fetcher) -> list[Link]:
    url = location.url if "://" in location.url else Path(location.url).absolute().as_uri()
    link = Link(without_logins(url if location.is_flat else f"{url.rstrip('/')}/{name}/"))
    if link.is_file and location.is_flat:
        return list(collector.collect_links_from_location(client, link, expand=True))
    if link.is_file:
        link = Link((link.file_path / "index.html").as_uri())
    # PyTorch's indexes lie in a bucket, which refuses what it lacks.
    absent = (*location.absent_codes, *([403] if "pytorch.org" in link.parsed.netloc else []))
    try:
        page = _fetch(link, client)
    except Exception as error:  # unearth lets through the errors of whichever HTTP client it uses
        if any(f"({code})" in str(error) for code in absent):
            return []
        raise HarnessError(without_logins(f"the index at {link.url} cannot be reached: {error}")) from None
    return list(collector.parse_json_response(page) if "json" in page.content_type else _dated_links(page))


def _fetch(link: Link, client: Fetcher) -> collector.IndexPage:
    try:
        return collector.fetch_page(client, link)
    except collector.LinkCollectError as error:
        if "(401)" in str(error) and (headers := _stored_login(link.url)):
            return collector.fetch_page(client, link, headers)
        raise


def _stored_login(url: str) -> dict[str, str]:
    """What `uv auth login` has stored."""
    with suppress(HarnessError, ValueError):
        told = uv.call("auth", "helper", "--protocol=bazel", "get", input=json.dumps({"uri": url})).stdout
        return {header: values[0] for header, values in json.loads(told).get("headers", {}).items()}
    return {}


def _dated_links(page: collector.IndexPage) -> Iterator[Link]:
    """uv reads upload times in HTML too, and unearth does not."""
    parser = collector.IndexHTMLParser()
    parser.feed(page.content.decode(page.encoding or "utf-8"))
    base = parser.base_url or page.link.url_without_fragment
    times = {urljoin(base, each.get("href")): each.get("data-upload-time") for each in parser.anchors}
    for link in collector.parse_html_page(page):
        try:
            yield replace(link, upload_time=datetime.fromisoformat((times.get(link.url) or "")[:10]))
        except ValueError:
            yield link
