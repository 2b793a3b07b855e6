"""Whether a photo's calibres can be trusted, whatever the rest of its retina is like."""

from defnet_deploy.analysis.quality import Signals, assess
from defnet_deploy.analysis.survey import Survey


def why_calibres_are_poor(survey: Survey, signals: Signals) -> str:
    """Empty if each calibre that the survey gives can be trusted."""
    return assess(signals).reason
