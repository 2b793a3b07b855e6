"""How the page names a photo, and the view of it on which an edit was made."""

import os

from defnet_deploy.files import sha256
from defnet_deploy.results.rows import Row


def photo_id(image: str) -> str:
    """An id stands for a name in addresses, which browsers remember."""
    return sha256(os.fsencode(image))[:20]


def version_of(row: Row) -> str:
    """The version changes with all that a grader's judgement rests on, and not when the outputs catch up."""
    return sha256(repr((row.record.digest, row.graph.fingerprints, row.corrections, row.filing.key)).encode())[:16]
