"""Every limit on a connection or a message. docs/limits.md lists them. Times are in seconds."""

MAX_HEAD_BYTES = 64 * 2**10
MAX_HEADERS = 512
MAX_BODY_BYTES = 16 * 2**20
BUFFERED_BODY_BYTES = 2**20
"""A request body up to this size is read whole, so every rule sees it however it arrives."""
SMALL_BODY_BYTES = 64 * 2**10
"""There is always room for a request body up to this size."""
MAX_HELD_BYTES = 512 * 2**20
"""For all the request bodies that are held at one time, each at its likely size when parsed."""
PARSED_FACTOR = 10
INFLATED_FACTOR = 1000
MAX_WEIGHT = 64 * 2**20

MAX_CONNECTIONS = 2048
GREETING_TIME = 10.0
"""For a client's CONNECT, and again for its TLS handshake."""
CLIENT_IDLE_TIME = 120.0
"""Longer than Go's 90 s, so that the client closes an idle connection first."""
CLIENT_BODY_TIME = 120.0
TUNNEL_IDLE_TIME = 900.0

CONNECT_TIME = 20.0
UPSTREAM_SILENCE_TIME = 150.0
WRITE_REUSE_TIME = 4.0
READ_REUSE_TIME = 60.0
MAX_IDLE_UPSTREAM = 128
DRAIN_TIME = 25.0
