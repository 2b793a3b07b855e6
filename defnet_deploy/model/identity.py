"""A model's hash. It covers all that shapes a mask, and is the same in every release, since results record it."""

import msgspec

from defnet_deploy.files import sha256
from defnet_deploy.model.description import Description

# Never add to these. Any other setting counts only where it differs from its default, so a new one changes no hash.
_ARCHITECTURE = ("channels", "units", "recurrence", "encoders", "fusion", "fusion_window", "cell")
_PREPROCESSING = ("diameter", "channel", "clahe_clip", "clahe_grid", "gamma")
_DESCRIPTION = ("format", "architecture", "preprocessing", "threshold", "weights_sha256", "provenance")


def model_hash(about: Description) -> str:
    architecture, preprocessing = (
        {name: getattr(settings, name) for name in always} | _changed(settings, but=always)
        for settings, always in ((about.architecture, _ARCHITECTURE), (about.preprocessing, _PREPROCESSING))
    )
    parts = [about.weights_sha256, architecture, preprocessing, about.threshold]
    if others := _changed(about, but=_DESCRIPTION):
        parts.append(others)
    return sha256(msgspec.json.encode(parts))[:16]


def _changed(settings: msgspec.Struct, but: tuple[str, ...]) -> dict[str, object]:
    defaults = {field.name: field.default for field in msgspec.structs.fields(settings) if field.name not in but}
    return {name: value for name in sorted(defaults) if (value := getattr(settings, name)) != defaults[name]}
