"""Checks that a folder can be studied, and settles the choices that it is to remember."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from defnet_deploy.errors import DefnetError
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.naming import DOCUMENTS, escaped
from defnet_deploy.results.runs import FORMAT
from defnet_deploy.results.study.store import Settings
from defnet_deploy.screening.measuring import Remeasuring
from defnet_deploy.screening.upgrading import update_command


def measured_models(folder: ResultsFolder, anatomy: Sequence[Path]) -> Remeasuring:
    """Raises unless this release has measured the folder, with these anatomy models."""
    again, stored = Remeasuring(folder, anatomy=anatomy), folder.read_run()
    is_current = (stored.format, stored.definitions, stored.anatomy) == (
        FORMAT,
        again.run.definitions,
        again.run.anatomy,
    )
    if not (stored.measure and is_current):
        cause = "was measured with other models or definitions" if stored.measure else "has not been measured"
        raise DefnetError(f"{folder.name} {cause}; run {update_command(folder, stored)} first")
    return again


def chosen_settings(folder: ResultsFolder, names: str | None, ids: Path | None, eyes: str | None) -> Settings:
    settings = folder.study.read_settings()
    if (names is not None and ids) or not (names or ids or settings):
        raise DefnetError("say who each photo shows, with either --names '{participant}_{eye}_{visit}' or --ids FILE")
    if ids and ids.resolve() in (folder.path.resolve() / name for name in DOCUMENTS):
        raise DefnetError(f"{ids} is a file that defnet writes or reads itself; give your table another name")
    settings = settings or Settings()
    if names or ids:
        settings = replace(settings, names=names or "", ids=escaped(str(ids.resolve())) if ids else "")
    return replace(settings, eyes=eyes or settings.eyes)
