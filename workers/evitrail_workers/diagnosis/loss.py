"""A verdict, with what is at fault and a sentence that says so."""

from dataclasses import dataclass
from typing import Any

from evitrail.explanations import Verdict

# The verdicts on a target that is in the window.
ARRIVED = ("found", "buried")


@dataclass(frozen=True)
class Loss:
    verdict: Verdict
    stage: str | None
    sentence: str
    rank: int | None = None
    setting: str | None = None
    limit: int | float | None = None
    condition: dict[str, Any] | None = None
    rewrite: str | None = None
    # The settings that switch that rewrite off.
    undo: dict[str, Any] | None = None
    # The least limit that would have let it through, where its rank does not say.
    needed: int = 0
    # The plainer loss underneath, such as the cut that took the right passage.
    cause: "Loss | None" = None

    @property
    def arrived(self) -> bool:
        return self.verdict in ARRIVED

    @property
    def missed_shortlist(self) -> bool:
        return self.verdict in ("not_recalled", "cut_at_fusion")

    @property
    def root(self) -> "Loss":
        return self.cause.root if self.cause else self

    def after(self, lead: str) -> str:
        """Its sentence, as the end of a longer one."""
        return lead + self.sentence[0].lower() + self.sentence[1:]
