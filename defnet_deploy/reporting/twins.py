"""Files that show the same photo."""

from collections import defaultdict
from collections.abc import Iterable

from defnet_deploy.results.rows import Row


def original_of(row: Row) -> str:
    """Identical files share this name, which the table gives too."""
    return row.duplicate_of or row.record.image


def find_twins(rows: Iterable[Row]) -> dict[str, str]:
    """Gives each file that has a twin the other's name, and the number of any further ones."""
    copies = defaultdict[str, list[str]](list)
    for row in rows:
        if row.duplicate_of:
            copies[row.duplicate_of].append(row.record.image)
    twins: dict[str, str] = {}
    for original, (first, *further) in copies.items():
        more = f" and {len(further):,} more" if further else ""
        twins |= {original: first + more} | dict.fromkeys((first, *further), original + more)
    return twins
