"""Finds all photos of some participants of a folder's study."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from defnet_deploy.errors import DefnetError
from defnet_deploy.results.naming import name_digest
from defnet_deploy.results.state import FolderState
from defnet_deploy.results.study.store import participant_digest
from defnet_deploy.screening.discovery import list_photos
from defnet_deploy.studying.naming import read_identifiers


def photos_of(state: FolderState, participants: Sequence[str]) -> tuple[set[str], set[str]]:
    """Gives the names of those in the table or the input folder, and the names' digests of all that the study knows."""
    if not participants:
        return set(), set()
    if not (study := state.study):
        raise DefnetError(f"{state.folder.name} has no participants; run `defnet study` first, or name the photos")
    images, identifiers = state.images(), study.identifiers
    with suppress(DefnetError):  # Nothing may hold up a withdrawal.
        images.update(list_photos([Path(state.run.input)]).images)
    with suppress(DefnetError):
        identifiers = identifiers | read_identifiers(study.settings, images).by_image
    known = {each.participant for each in (*identifiers.values(), *study.settings.identifiers.values())}
    withdrawn = state.folder.journal.read_withdrawn()  # The same command must be able to finish a killed one.
    if unknown := [each for each in participants if each not in known and participant_digest(each) not in withdrawn]:
        raise DefnetError(f"no participant is called {unknown[0]}; name them as participants.csv does")
    theirs = {image for image, each in identifiers.items() if each.participant in participants}
    others = set(map(name_digest, identifiers.keys() - theirs))
    return theirs, {
        name for name, each in study.settings.identifiers.items() if each.participant in participants
    } - others
