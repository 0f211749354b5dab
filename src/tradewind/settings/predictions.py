"""Forecasts and news as inputs of a study."""

from typing import ClassVar

from tradewind.settings.base import Settings


class PredictionSettings(Settings):
    not_inherited: ClassVar[tuple[str, ...]] = ()
    """Settings that name files or code, and so are never taken from a model file."""

    @property
    def predicts(self) -> bool:
        return False
