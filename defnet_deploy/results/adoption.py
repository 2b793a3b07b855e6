"""Brings a results folder's state up to date with other commands, and with what people have saved in it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from defnet_deploy.results.edited_outputs import adopt_outputs
from defnet_deploy.results.edited_overrides import adopt_overrides
from defnet_deploy.results.naming import OVERRIDES_FILE
from defnet_deploy.results.records import FileState
from defnet_deploy.results.shards import Shard
from defnet_deploy.results.state import FolderState


@contextmanager
def up_to_date(state: FolderState, images: Iterable[str] | None = None) -> Iterator[list[Shard]]:
    """Takes the folder's lock, and yields the running shards. It looks at these photos' files, or by default at all."""
    with state.folder.locked() as running:
        revision = state.revision
        state.refresh()
        is_unread = not state.overrides
        if state.is_of_old_format and is_unread:  # An upgrade must take in all corrections at once.
            images = None
        adopt_outputs(state, not_held(state.records if images is None else images, running))
        is_saved_anew = state.overrides and state.overrides.state != FileState.of(state.folder.path / OVERRIDES_FILE)
        if is_unread or is_saved_anew or (state.waiting and state.revision != revision):
            adopt_overrides(state)
        if not state.is_of_old_format:
            state.save()
        yield running


def not_held(images: Iterable[str], running: list[Shard]) -> list[str]:
    """Those whose files no running shard may be changing."""
    return sorted(image for image in images if not any(shard.holds(image) for shard in running))
