"""Sorts POSTs into those that read and those that write, by their names.

Names mislead now and then. `reviewed.toml` corrects them, and `report` says where to look.
"""

import re
from collections.abc import Sequence

from armproxy.protocol import catalog
from armproxy.protocol.effects import is_named_like_a_read
from scripts.catalog.definitions import Post

_READING_OPERATION = re.compile(r"(list|get|check|validate|query|count)(_|$)")
_AVAILABILITY = re.compile(r"check\w*availability$", re.IGNORECASE)
_READING_SUMMARY = re.compile(
    r"(description for )?(get|list|return|retrieve|check|validate|query|querie|fetch|fetche"
    r"|search|searche|calculate|evaluate|show|preview)s?\b",
    re.IGNORECASE,
)


def reads(posts: Sequence[Post]) -> bool:
    """`posts` are the definitions of one action, at each scope and in each source."""
    action = posts[0].action.removesuffix("/*").rpartition("/")[2]
    if is_named_like_a_read(action) or _AVAILABILITY.search(action):
        return True
    return all(_READING_OPERATION.match(post.operation) for post in posts)


def report(posts: Sequence[Post]) -> None:
    """The SDK's descriptions are evidence that the sorting does not use, and so a check on it."""
    by_key: dict[str, list[Post]] = {}
    for post in posts:
        by_key.setdefault(f"{post.type}/{post.action}".lower(), []).append(post)
    described = {key for key, some in by_key.items() if any(map(_is_described_as_a_read, some))}
    unaided = {key for key, some in by_key.items() if reads(some)}
    writing = set(catalog.reviewed("writes"))
    passing = (unaided | set(catalog.reviewed("reads"))) - writing
    print(f"{len(passing)} of {len(by_key)} POSTs pass as reads.")
    print(
        f"Of the {len(described)} that are described as reads, {len(described & passing)} pass, "
        f"and {len(described & writing)} were found to write."
    )
    for key in sorted(described - passing - writing):
        print(f"To review: {key}")


def _is_described_as_a_read(post: Post) -> bool:
    return bool(_READING_SUMMARY.match(post.summary))
