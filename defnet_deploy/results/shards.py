"""Splits a folder between runs. A photo's shard depends on its name alone, so adding photos moves none."""

import hashlib
import os
import re
from typing import NamedTuple

from defnet_deploy.errors import DefnetError


class Shard(NamedTuple):
    number: int = 1
    total: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"(\d+)(?:/|-of-)(\d+)", text.strip())
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise DefnetError(f"a shard is I/N with I from 1 to N, such as 2/8, not {text!r}")
        return cls(int(match[1]), int(match[2]))

    @property
    def name(self) -> str:
        return f"{self.number}-of-{self.total}"

    def holds(self, image: str) -> bool:
        if self.total == 1:
            return True
        digest = hashlib.blake2b(os.fsencode(image), digest_size=8).digest()
        return int.from_bytes(digest) % self.total == self.number - 1

    def overlaps(self, other: "Shard") -> bool:
        return self == other or self.total != other.total
