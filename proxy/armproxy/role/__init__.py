"""`armproxy role`: the least custom role under which the logged runs would have worked."""
