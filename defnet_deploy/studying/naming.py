"""Works out who each of a folder's photos shows, by the pattern or table that the user has chosen."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from defnet_deploy.errors import DefnetError
from defnet_deploy.results.naming import name_digest, unescaped
from defnet_deploy.results.state import FolderState
from defnet_deploy.results.study.identifiers import Identifiers, from_pattern, from_table
from defnet_deploy.results.study.store import Settings, participant_digest

_MOST_PHOTOS = 500


class Naming(NamedTuple):
    settings: Settings
    missed: list[str]
    """The photos that the pattern or table does not name."""
    unknown: list[str]
    """The names in the table that no photo has."""
    withdrawn: list[str]
    """New photos of participants who were withdrawn."""
    alike: list[str]
    """Participants that differ only in letter case or leading zeros."""


def read_identifiers(settings: Settings, images: Collection[str]) -> Identifiers:
    return from_pattern(settings.names, images) if settings.names else from_table(Path(unescaped(settings.ids)), images)


def name_photos(state: FolderState, settings: Settings) -> Naming:
    """Writes nothing."""
    images, gone = state.images(), state.folder.journal.read_withdrawn()
    found, unknown = read_identifiers(settings, images)
    if not found:
        has = f"; it has {unknown[0]}" if unknown else ""
        raise DefnetError(
            f"{settings.names or unescaped(settings.ids)} names none of the photos{has}."
            f" They are named as in results.csv, such as {min(images, default='')}"
        )
    participant, count = Counter(each.participant for each in found.values()).most_common(1)[0]
    if count > _MOST_PHOTOS:
        raise DefnetError(f"participant {participant} would have {count:,} photos, and the limit is {_MOST_PHOTOS}")
    withdrawn = {image for image, each in found.items() if gone and participant_digest(each.participant) in gone}
    # A corrected photo that has left stays its participant's, so that it is withdrawn with the rest.
    away = {entry.names[-1] for entry in state.history.entries if entry.names}.difference(map(name_digest, images))
    identifiers = {name: each for name, each in settings.identifiers.items() if name in away}
    identifiers |= {name_digest(image): each for image, each in found.items() if image not in withdrawn}
    spellings = defaultdict(list)
    for each in sorted({each.participant for each in found.values()}):
        spellings[re.sub(r"(?<!\d)0+(?=\d)", "", each.casefold())].append(each)
    alike = [" and ".join(each) for each in spellings.values() if each[1:]]
    return Naming(
        replace(settings, identifiers=identifiers), sorted(images - found.keys()), unknown, sorted(withdrawn), alike
    )
