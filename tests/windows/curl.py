"""Stands in for curl under Wine, which has none. It knows the flags of tests/cli/calls.py."""

import argparse
import urllib.request

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for name in ("url", "--request", "--header", "--json"):
        parser.add_argument(name)
    given, _ = parser.parse_known_args()
    headers = dict([given.header.split(": ")])
    body = given.json and given.json.encode()
    request = urllib.request.Request(given.url, body, headers, method=given.request)
    print(urllib.request.urlopen(request).read().decode(), end="")
