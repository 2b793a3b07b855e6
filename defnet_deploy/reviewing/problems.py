"""Says why a photo cannot be shown, and the way out where a correction is to blame."""

from defnet_deploy.errors import Cause, DefnetError, PhotoError
from defnet_deploy.results.naming import OVERRIDES_FILE
from defnet_deploy.results.records import Failure

_OF_CORRECTIONS = {Cause.EDITED.value: "", Cause.OVERRIDE.value: f"; mend its row in {OVERRIDES_FILE}"}
"""The remedy that each one's detail lacks."""


def explained(problem: DefnetError | Failure) -> str:
    if not (isinstance(problem, PhotoError | Failure) and problem.cause in _OF_CORRECTIONS):
        return str(problem)
    # Only a failure that left no result is shown as recorded, and the review segments no photo for the first time.
    then = ", and then run `defnet segment`" if isinstance(problem, Failure) else ""
    remedy = f"{_OF_CORRECTIONS[problem.cause]}. Press M to drop all of this photo's corrections instead{then}"
    return f"a correction cannot be used: {problem.detail}{remedy}"
