"""What one command asks of a results folder."""

from dataclasses import dataclass, field
from functools import cached_property

from defnet_deploy.results.plan import RunOptions
from defnet_deploy.results.shards import Shard
from defnet_deploy.screening.discovery import Listing, list_photos


@dataclass(frozen=True)
class Request:
    listing: Listing
    options: RunOptions
    shard: Shard = field(default_factory=Shard)
    masks: Listing | None = None
    """The masks of --vessels."""

    @cached_property
    def whole_listing(self) -> Listing:
        """That of the input folder, whichever parts of it were given."""
        is_whole = "." in self.listing.given and not self.listing.selection
        return self.listing if is_whole else list_photos([self.listing.root])

    def covers(self, image: str) -> bool:
        """Whether a photo of this name would be this command's own."""
        return self.listing.covers(image) and self.shard.holds(image)
