import pandas as pd
import pytest

from tests.live.accounts import stocks
from tradewind import UserError
from tradewind.data.clock import resample
from tradewind.live.hours import DAY, Hours, stamp


@pytest.mark.parametrize(
    ("calendar", "size", "bar", "ends", "opens", "expires"),
    [
        (
            "XNYS",
            DAY,
            "2024-11-27",
            "11-27 21:00",
            "11-29 14:30",
            "11-29 18:00",
        ),  # Thanksgiving, and a half day
        ("XNYS", DAY, "2024-03-08", "03-08 21:00", "03-11 13:30", "03-11 20:00"),  # the clocks change
        ("XNYS", DAY, "2024-12-31", "12-31 21:00", "01-02 14:30", "01-02 21:00"),
        (
            "XNYS",
            3600,
            "2024-11-29 12:30",
            "11-29 18:00",
            "12-02 14:30",
            "12-02 15:30",
        ),  # on New York's clock
        ("XNYS", 3600, "2024-11-29 17:00Z", "11-29 18:00", "12-02 14:30", "12-02 15:00"),  # bars on the hour
        ("XSHG", 1800, "2024-11-29 11:00", "11-29 03:30", "11-29 05:00", "11-29 05:30"),  # lunch
        ("24/7", DAY, "2024-11-30", "12-01 00:00", "12-01 00:00", "12-02 00:00"),
        ("24/7", 60, "2024-12-31 23:59Z", "01-01 00:00", "01-01 00:00", "01-01 00:01"),
    ],
)
def test_bars_follow_the_exchanges_calendar(calendar, size, bar, ends, opens, expires):
    hours, time = Hours(calendar, size), pd.Timestamp(bar)
    instants = hours.span(time)[1], *hours.after(time)[:2]
    assert [stamp(instant)[5:16] for instant in instants] == [ends, opens, expires]


def test_a_half_days_bar_is_finished_at_its_early_close():
    times, hours = pd.DatetimeIndex(["2024-11-27", "2024-11-29"]), Hours("XNYS", DAY)
    assert [
        hours.finished(times, pd.Timestamp(f"2024-11-29 {t}Z").timestamp()) for t in ("17:59", "18:00")
    ] == [1, 2]


def test_weekly_bars_and_unknown_calendars_are_refused():
    with pytest.raises(UserError, match="daily or shorter"):
        Hours.of(resample(stocks(), "1w"))
    with pytest.raises(UserError, match="XLON"):
        Hours.of(stocks(), "XLOND").after(stocks().times[-1])
