"""Brings an earlier run's records to today's format, in memory.

Their corrections lie in the outputs' places and in overrides.csv, and are adopted from there like new ones.
"""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from defnet_deploy.errors import DefnetError
from defnet_deploy.files import content_digest
from defnet_deploy.imaging.markings import check_size
from defnet_deploy.results.corrections import Corrections, Fovea
from defnet_deploy.results.migration.format_3 import Format3, OldRun
from defnet_deploy.results.migration.format_4 import OldRecord, old_fingerprints
from defnet_deploy.results.migration.notes import with_code
from defnet_deploy.results.naming import OVERRIDES_FILE, Output, output_path, unescaped
from defnet_deploy.results.outputs import mask_digest
from defnet_deploy.results.overrides import OverrideRow, read_overrides, row_key
from defnet_deploy.results.records import Fingerprints, Record, Result, SeenFile
from defnet_deploy.results.runs import Run
from defnet_deploy.results.stages import Stages


class Migration:
    def __init__(self, stored: Run | OldRun, folder: Path) -> None:
        self._folder, self._decode = folder, msgspec.json.Decoder(OldRecord).decode
        self._format_3 = Format3(stored) if isinstance(stored, OldRun) else None
        self._stages = Stages(stored if isinstance(stored, Run) else Format3(stored).run)
        self._fingerprints: dict[tuple[object, ...], dict[str, tuple[str, str]]] = {}

    def record(self, line: bytes) -> Record:
        """Raises `msgspec.DecodeError`. A folder of format 3 may hold lines of format 4, which 0.4.0 wrote."""
        old = self._format_3.record(line) if self._format_3 and b'"stamp":' in line else self._decode(line)
        pairs = self._old_and_new(old)

        def renewed(name: str, fingerprint: str) -> str:
            """What was stale stays so."""
            before, after = pairs.get(name, ("", ""))
            return after if fingerprint == before else ""

        fields = asdict(old)
        del fields["corrections"]
        fields["files"] = {
            name: replace(each, fingerprint=renewed(name, each.fingerprint)) for name, each in old.files.items()
        }
        if result := old.result:
            omitted = {
                name: replace(each, fingerprint=renewed(name, each.fingerprint))
                for name, each in result.omitted.items()
            }
            made_from = Fingerprints(*(renewed(*each) for each in asdict(result.made_from).items()))
            notes = tuple(with_code(text) for note in result.notes for text in note.split("; "))
            parts: dict[str, Any] = {**asdict(result), "made_from": made_from, "notes": notes, "omitted": omitted}
            fields["result"] = Result(**parts)
        return Record(**fields)

    def _old_and_new(self, old: OldRecord) -> dict[str, tuple[str, str]]:
        """Both fingerprints of each stage and output, for the record's inputs."""
        given, fovea = old.given_mask.digest if old.given_mask else None, self._fovea(old)
        before = {output: file.digest for output, file in old.corrections.items()}
        after = {output: self._drawing(old, output, file) for output, file in old.corrections.items()}
        if (key := (given, fovea, *before.items(), *after.values())) not in self._fingerprints:
            record = Record("", None, 0, given_mask=old.given_mask)
            graph = self._stages.of(record, Corrections(**after, fovea=fovea))  # type: ignore[arg-type]
            new = asdict(graph.fingerprints)
            new |= {output: stage.fingerprint for output, stage in graph.outputs.items() if output not in after}
            earlier = old_fingerprints(self._stages.run, given, before, fovea)
            self._fingerprints[key] = {name: (earlier[name], fingerprint) for name, fingerprint in new.items()}
        return self._fingerprints[key]

    def _drawing(self, old: OldRecord, output: Output, file: SeenFile) -> str:
        """The digest under which that correction will be adopted, if it is still the one that was measured."""
        path = self._folder / output_path(output, old.stem)
        with suppress(OSError, DefnetError):
            check_size(path)
            content = path.read_bytes()
            if file.digest in (content_digest(content), mask_digest(content)):
                return content_digest(content)
        return "another"

    def _fovea(self, old: OldRecord) -> Fovea:
        row = self._rows.get(row_key(unescaped(old.image))) if self._rows else None
        return row.cells.get("fovea") if row else None  # type: ignore[return-value]

    @cached_property
    def _rows(self) -> dict[str, OverrideRow]:
        return read_overrides(self._folder / OVERRIDES_FILE).rows
