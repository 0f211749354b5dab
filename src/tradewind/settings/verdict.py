"""How results are judged."""

from pydantic import Field

from tradewind.settings.base import Date, Settings


class VerdictSettings(Settings):
    tuned_until: Date | None = Field(
        None, description="The last date that these settings were chosen on. Bars up to it cannot show an edge."
    )
