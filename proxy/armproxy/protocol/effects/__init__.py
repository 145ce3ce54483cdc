"""What one call reads, replaces and deletes. This is the only judge of that, and it does no I/O.

It answers from the catalog. Where that is silent it gives the cautious answer: an unknown action
writes, and an unknown field is one that a write replaces.
"""

from armproxy.protocol.effects.actions import (
    action_of,
    deletes_by_action,
    has_etag,
    is_named_like_a_read,
    list_edited_by,
    only_reads,
    replaces_nothing,
)
from armproxy.protocol.effects.bodies import (
    changed_fields,
    child_field,
    differences,
    ids_in,
    is_at_rest,
    is_id,
    is_read_only,
    is_secret,
    replaced_fields,
)
from armproxy.protocol.effects.deletions import (
    Host,
    Purge,
    deleted_with,
    host_emptied_by,
    host_of,
    may_own_others,
    other_addresses,
    purge_by,
)
from armproxy.protocol.effects.omissions import (
    HiddenList,
    could_wipe,
    hidden_lists,
    omitted_fields,
    sends_children,
    sends_list,
)
from armproxy.protocol.effects.removals import (
    Omission,
    Removal,
    can_detach,
    can_drop_children,
    can_remove,
    dropped_children,
    removed_entries,
    replaces_collection,
)
from armproxy.protocol.effects.repeats import is_an_event, left_out, runs_again
from armproxy.protocol.effects.summaries import changed_properties, created_by
from armproxy.protocol.effects.types import (
    WipedField,
    accepted_statuses,
    is_known_type,
    newest_version,
    parents_of,
    wiped_fields,
)

__all__ = [
    "HiddenList",
    "Host",
    "Omission",
    "Purge",
    "Removal",
    "WipedField",
    "accepted_statuses",
    "action_of",
    "can_detach",
    "can_drop_children",
    "can_remove",
    "changed_fields",
    "changed_properties",
    "child_field",
    "could_wipe",
    "created_by",
    "deleted_with",
    "deletes_by_action",
    "differences",
    "dropped_children",
    "has_etag",
    "hidden_lists",
    "host_emptied_by",
    "host_of",
    "ids_in",
    "is_an_event",
    "is_at_rest",
    "is_id",
    "is_known_type",
    "is_named_like_a_read",
    "is_read_only",
    "is_secret",
    "left_out",
    "list_edited_by",
    "may_own_others",
    "newest_version",
    "omitted_fields",
    "only_reads",
    "other_addresses",
    "parents_of",
    "purge_by",
    "removed_entries",
    "replaced_fields",
    "replaces_collection",
    "replaces_nothing",
    "runs_again",
    "sends_children",
    "sends_list",
    "wiped_fields",
]
