"""Where an operation can be polled: the URLs that a reply names, and the polls that match them."""

import re
from collections.abc import Mapping
from typing import Generic, NamedTuple, TypeVar
from urllib.parse import parse_qsl

from armproxy.api import Request, Response, Service
from armproxy.operations import readings
from armproxy.operations.readings import Source
from armproxy.protocol.clouds import global_host
from armproxy.protocol.paths import path_key

_IGNORED_PARAMETERS = frozenset({"api-version", "t", "c", "s", "h"})
_MONITOR_COLLECTION = re.compile(r"(?:operations?|results?|status(?:es)?)$")

Place = tuple[Service, str]
Parameters = frozenset[tuple[str, str]]
Holder = TypeVar("Holder")

_MONITOR_WORDS = ("operation", "async", "status", "result", "job")


class Address(NamedTuple):
    """A polling URL without what clients change in it: host, port, case, version and signature."""

    place: Place
    parameters: Parameters = frozenset()


class AddressBook(Generic[Holder]):
    def __init__(self) -> None:
        self._places: dict[Place, dict[Parameters, dict[Holder, Source]]] = {}

    def __bool__(self) -> bool:
        return bool(self._places)

    def polled_by(self, poll: Request) -> Address | None:
        """The closest match, since a client may add parameters of its own."""
        place = (poll.service, poll.key)
        candidates = self._places.get(place)
        if not candidates:
            return None
        given = _parameters(poll.target)
        best = max((wanted for wanted in candidates if wanted <= given), key=len, default=None)
        return None if best is None else Address(place, best)

    def at(self, address: Address | None) -> Mapping[Holder, Source]:
        """Those who hold the address, in the order in which they took it."""
        return self._places.get(address.place, {}).get(address.parameters, {}) if address else {}

    def add(self, address: Address, holder: Holder, source: Source) -> None:
        place = self._places.setdefault(address.place, {})
        place.setdefault(address.parameters, {})[holder] = source

    def remove(self, address: Address, holder: Holder) -> Source:
        place = self._places[address.place]
        source = place[address.parameters].pop(holder)
        if not place[address.parameters]:
            del place[address.parameters]
        if not place:
            del self._places[address.place]
        return source


def _parameters(target: str) -> Parameters:
    # A bare name such as `asyncinfo` can be all that tells a status URL from its Location.
    pairs = parse_qsl(target.partition("?")[2].lower(), keep_blank_values=True)
    return frozenset(pair for pair in pairs if pair[0] not in _IGNORED_PARAMETERS)


def address_of(write: Request, url: str) -> Address:
    _, target = write.link(url) or ("", url)
    if write.graph and not target.lower().startswith(("/v1.0/", "/beta/")):
        target = f"/{write.graph.version}{target}"
    return Address((write.service, path_key(target)), _parameters(target))


def own_address(write: Request) -> Address:
    return Address((write.service, write.key))


def sources(write: Request, response: Response) -> dict[Source, str]:
    """Where to read the operation that this first reply begins. Empty if it begins none."""
    if response.status not in (200, 201, 202, 204):
        return {}
    headers = response.headers
    accepted = (
        response.status == 202
        or "Azure-AsyncOperation" in headers
        or "Operation-Location" in headers
    )
    urls = monitors(write, response) if accepted or "Location" in headers else {}
    if write.service is not Service.ARM:
        return urls
    if write.method != "POST":
        is_open = accepted or urls or readings.is_provisioning(response)
        if is_open or readings.failure_in(write, response):
            urls[Source.RESOURCE] = write.target
    elif not urls and write.resource and readings.is_provisioning(response):
        urls[Source.RESOURCE] = f"{write.resource.path}?api-version={write.api_version}"
    return urls


def monitors(write: Request, response: Response) -> dict[Source, str]:
    """The polling URLs in a reply, except those that only name the resource again."""
    headers = response.headers
    status_url = headers.get("Azure-AsyncOperation") or headers.get("Operation-Location")
    location = headers.get("Location")
    if not (status_url or response.status == 202 or _location_is_monitor(write, response)):
        return {}
    taken = {own_address(write)}
    if status_url and write.resource:
        taken.add(Address((write.service, write.resource.key)))
    urls = {}
    for source, url in ((Source.STATUS, status_url), (Source.LOCATION, location)):
        if url and (address := address_of(write, url)) not in taken:
            taken.add(address)
            urls[source] = url
    return urls


def hands_over_to_resource(write: Request, response: Response) -> bool:
    """Whether a poll's reply sends the client on to the written resource."""
    location = response.headers.get("Location")
    is_redirected = response.status == 202 and bool(location)
    return is_redirected and address_of(write, location) == own_address(write)


def _location_is_monitor(write: Request, response: Response) -> bool:
    """On a 200 or 201, Location mostly names the new object, and often by a misspelt URL."""
    if write.service is not Service.ARM or response.status not in (200, 201):
        return False
    link = write.link(response.headers.get("Location"))
    if link is None or global_host(link[0]) != global_host(write.host):
        return False
    written = write.key.split("/")
    *above, name = path_key(link[1]).split("/")
    if any(_MONITOR_COLLECTION.search(part) for part in above if part not in written):
        return True
    can_be_polled = "api-version=" in link[1].lower()
    return can_be_polled and name != written[-1] and readings.is_provisioning(response)


def may_be_poll(read: Request) -> bool:
    """By its URL alone, for one that matches no operation which is still known."""
    kinds = (read.type or "").partition("/")[2] if read.resource else read.key
    words = " ".join((kinds, *read.query)).lower()
    return not read.is_write and any(word in words for word in _MONITOR_WORDS)
