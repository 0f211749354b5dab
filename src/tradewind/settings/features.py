"""What an agent sees."""

from pydantic import Field

from tradewind.settings.base import Names, Settings


class FeatureSettings(Settings):
    features: Names = Field(
        ("default",), description="Built-in features or columns of the data; `default` is the built-in set."
    )
