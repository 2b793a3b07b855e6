"""--include and --exclude."""

from dataclasses import dataclass
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class Selection:
    """Shell patterns, in any letter case, for a photo's name, a folder above it, or the path of either."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.include or self.exclude)

    def takes(self, image: str) -> bool:
        return (not self.include or _matches(image, self.include)) and not self.excludes(image)

    def unmatched(self, images: list[str]) -> list[str]:
        patterns = (*self.include, *self.exclude)
        return [pattern for pattern in patterns if not any(_matches(image, (pattern,)) for image in images)]

    def excludes(self, image: str) -> bool:
        return bool(self.exclude) and _matches(image, self.exclude)


def _matches(image: str, patterns: tuple[str, ...]) -> bool:
    parts = image.casefold().split("/")
    names = {*parts, *("/".join(parts[:count]) for count in range(2, len(parts) + 1))}
    tidy = (pattern.casefold().removeprefix("./").rstrip("/") for pattern in patterns)
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in tidy for name in names)
