"""Which photos a model has met in training."""

from defnet_deploy.datasets.catalogue import Dataset
from defnet_deploy.datasets.layouts import PUBLIC
from defnet_deploy.files import file_digest
from defnet_deploy.model.folder import Model
from defnet_deploy.text import spreadsheet_text

_PUBLIC_SETS = {layout.name for layout in PUBLIC}


def count_seen(dataset: Dataset, model: Model) -> int:
    """By content; and by name in a public set, or where a model of 0.2.0 has recorded nothing else."""
    used = model.read_split()
    digests = {row["digest"] for row in used if row.get("digest")}
    names = {
        (_set_name(row.get("set")), row.get("photo"))
        for row in used
        if row.get("set") in _PUBLIC_SETS or not row.get("digest")
    }
    return sum(
        (_set_name(dataset.name), spreadsheet_text(sample.name)) in names or file_digest(sample.photo) in digests
        for sample in dataset.samples
    )


def _set_name(name: str | None) -> str | None:
    """A user's own set is called like its folder, which may have been renamed."""
    return name if name in _PUBLIC_SETS else None
