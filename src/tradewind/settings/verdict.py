"""How results are judged."""

from pydantic import Field

from tradewind.settings.base import Date, Settings
from tradewind.settings.features import Source


class TunedSettings(Settings):
    tuned_until: Date | None = Field(
        None,
        description="The last date that these settings were chosen on. Bars up to it cannot show an edge.",
    )


class VerdictSettings(TunedSettings):
    prior_trials: int = Field(
        0,
        ge=0,
        le=10**12,
        description="Strategies tried on this data elsewhere. The verdict allows for them.",
    )
    benchmark: Source = Field(
        None, description="An index to show beside the strategies: a file of bars, or a symbol or column."
    )
    benchmark_symbol: str | None = Field(
        None, description="The index, if the benchmark's file holds several."
    )
    thorough: bool = Field(
        False, description="Also run the checks that train again: unseen assets and cross-validated paths."
    )
