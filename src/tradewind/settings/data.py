"""How bars are read."""

from tradewind.settings.base import Settings


class DataSettings(Settings):
    pass
